// Ops in which each element of the result comes from the matching element of one or two operands.
#include "ops/elementwise/elementwise.h"

#include "ops/activation.h"
#include "ops/element.h"
#include "ops/fusion.h"
#include "ops/table.h"
#include "shaders.h"

// `views` holds the result and then `operand_count` operands. The kernel's constant 0 is set here.
static void emit(struct planner *planner, struct gpu_kernel kernel, struct view views[3], int operand_count,
                 const float parameters[4]) {
    views_coalesce(views, 1 + operand_count);
    kernel.constants[0] = views_width(views, 1 + operand_count);
    elementwise_arguments arguments = {.result = view_strided(&views[0]),
                                       .first = view_strided(&views[1]),
                                       .second = repeating_of(&views[2])};
    memcpy(arguments.parameters, parameters, sizeof arguments.parameters);
    struct dispatch dispatch = {.kernel = kernel,
                                WITH_ARGUMENTS(arguments),
                                .reads = {view_range(&views[1]), view_range(&views[2])},
                                .writes = {view_range(&views[0])}};
    for (int i = 0; i <= operand_count; i++) {
        dispatch.bytes += view_elements(&views[i]) * ggml_type_size(views[i].type);
    }
    arguments.shape = walk_elements(planner, views[0].extent, kernel.constants[0], &dispatch);
    planner_emit(planner, &dispatch);
}

bool plan_unary(struct planner *planner, struct node *node) {
    const struct ggml_tensor *result = node->tensor, *source = node_source(node, 0);
    struct activation activation;
    if (!activation_read(planner, node, &activation) ||
        !planner_require_float(planner, result, "the result") ||
        !planner_require_type(planner, source, result->type, "the source")) {
        return false;
    }
    struct view views[3] = {view_of(result)};
    const int operand_count = activation.function == ACTIVATION_FILL ? 0 : 1;
    if (operand_count) {
        views[1] = view_of(source);
    }
    const struct gpu_kernel kernel = {&shader_unary, .constants = {[1] = result->type, activation.function}};
    emit(planner, kernel, views, operand_count, activation.parameters);
    return true;
}

bool plan_glu(struct planner *planner, struct node *node) {
    const struct ggml_tensor *result = node->tensor, *gate = node_source(node, 0), *up = node_source(node, 1);
    struct glu glu;
    if (!glu_read(planner, node, &glu) || !planner_require_float(planner, result, "the result") ||
        !planner_require_type(planner, gate, result->type, "the gate") ||
        (up && !planner_require_type(planner, up, result->type, "the second operand"))) {
        return false;
    }
    if (up ? !ggml_are_same_shape(up, result) || !ggml_are_same_shape(gate, result)
           : gate->ne[0] / 2 != result->ne[0]) {
        return planner_decline(planner, "the operands do not have the result's shape");
    }
    struct view views[3] = {view_of(result), view_of(gate), view_of(up ? up : gate)};
    if (!up) {
        views[1].extent[0] = views[2].extent[0] = result->ne[0];
        views[glu.swapped ? 1 : 2].address += result->ne[0] * gate->nb[0];
    }
    const struct gpu_kernel kernel = {&shader_glu, .constants = {[1] = result->type, glu.variant}};
    emit(planner, kernel, views, 2, (float[4]){glu.alpha, glu.limit});
    return true;
}

// `function` is applied to each element first.
struct operand {
    const struct ggml_tensor *tensor;
    uint32_t function;
};

static uint32_t operation_of(enum ggml_op op) {
    switch (op) {
    case GGML_OP_ADD: return BINARY_ADD;
    case GGML_OP_SUB: return BINARY_SUB;
    case GGML_OP_MUL: return BINARY_MUL;
    default: return BINARY_DIV;
    }
}

static bool plan_operands(struct planner *planner, const struct ggml_tensor *result, struct operand first,
                          struct operand second) {
    if (!planner_require_float(planner, result, "the result") ||
        !planner_require_float(planner, first.tensor, "the first operand") ||
        !planner_require_float(planner, second.tensor, "the second operand")) {
        return false;
    }
    struct view views[3] = {view_of(result), view_of(first.tensor), view_of(second.tensor)};
    const struct gpu_kernel kernel = {&shader_binary, .constants = {[1] = result->type,
                                                                    first.tensor->type,
                                                                    second.tensor->type,
                                                                    operation_of(result->op),
                                                                    first.function,
                                                                    second.function}};
    emit(planner, kernel, views, 2, (float[4]){0});
    return true;
}

bool plan_binary(struct planner *planner, struct node *node) {
    return plan_operands(planner, node->tensor, (struct operand){node_source(node, 0), ACTIVATION_IDENTITY},
                         (struct operand){node_source(node, 1), ACTIVATION_IDENTITY});
}

// UNARY then MUL: a gate, on either operand or both.
bool fuse_gate(struct planner *planner, struct node *node) {
    struct operand operands[2];
    for (int slot = 0; slot < 2; slot++) {
        struct operand *operand = &operands[slot];
        *operand = (struct operand){node_source(node, slot), ACTIVATION_IDENTITY};
        activation_absorb(planner, &operand->tensor, &operand->function);
        fusion_allow_in_place(planner, operand->tensor, node->tensor);
    }
    return (operands[0].function != ACTIVATION_IDENTITY || operands[1].function != ACTIVATION_IDENTITY) &&
           plan_operands(planner, node->tensor, operands[0], operands[1]);
}

// Ops in which each element of the result comes from the matching element of one or two operands.
#include "ops/elementwise/elementwise.h"

#include "kernel/activation.h"
#include "kernel/element.h"
#include "kernel/match.h"
#include "ops/table.h"
#include "shaders.h"

// `views` holds the result and then `operand_count` operands. This sets the kernel's width.
static void emit(struct builder *builder, struct gpu_kernel kernel, struct view views[3], int operand_count,
                 const float parameters[4]) {
    views_coalesce(views, 1 + operand_count);
    kernel.constants[ELEMENTWISE_WIDTH_CONSTANT] = views_width(views, 1 + operand_count);
    elementwise_arguments arguments = {.result = bind_view(builder, ACCESS_WRITE, &views[0]),
                                       .first = bind_elementwise(builder, &views[1], &views[0]),
                                       .second = repeating_of(&views[2])};
    bind_elementwise(builder, &views[2], &views[0]);
    memcpy(arguments.parameters, parameters, sizeof arguments.parameters);
    struct dispatch dispatch = {.kernel = kernel, WITH_ARGUMENTS(arguments)};
    for (int i = 0; i <= operand_count; i++) {
        dispatch.bytes += view_elements(&views[i]) * ggml_type_size(views[i].type);
    }
    arguments.shape =
        walk_elements(builder, views[0].extent, kernel.constants[ELEMENTWISE_WIDTH_CONSTANT], &dispatch);
    builder_emit(builder, &dispatch);
}

bool lower_unary(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *source = node_source(node, 0);
    struct activation activation;
    if (!activation_read(builder, node, &activation) ||
        !builder_require_float(builder, result, "the result") ||
        !builder_require_type(builder, source, result->type, "the source")) {
        return false;
    }
    struct view views[3] = {view_of(result)};
    const int operand_count = activation.function == ACTIVATION_FILL ? 0 : 1;
    if (operand_count) {
        views[1] = view_of(source);
    }
    const struct gpu_kernel kernel = {&shader_unary,
                                      .constants = {[ELEMENTWISE_RESULT_TYPE_CONSTANT] = result->type,
                                                    [ELEMENTWISE_FUNCTION_CONSTANT] = activation.function}};
    emit(builder, kernel, views, operand_count, activation.parameters);
    return true;
}

bool lower_glu(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *gate = node_source(node, 0), *up = node_source(node, 1);
    const struct glu glu = glu_read(node);
    if (!builder_require_float(builder, result, "the result") ||
        !builder_require_type(builder, gate, result->type, "the gate") ||
        (up && !builder_require_type(builder, up, result->type, "the second operand"))) {
        return false;
    }
    if (up ? !same_shape(up, result) || !same_shape(gate, result) : gate->ne[0] / 2 != result->ne[0]) {
        return builder_decline(builder, "the operands do not have the result's shape");
    }
    struct view views[3] = {view_of(result), view_of(gate), view_of(up ? up : gate)};
    if (!up) {
        views[1].extent[0] = views[2].extent[0] = result->ne[0];
        views[glu.swapped ? 1 : 2].address += result->ne[0] * gate->nb[0];
    }
    const struct gpu_kernel kernel = {&shader_glu,
                                      .constants = {[ELEMENTWISE_RESULT_TYPE_CONSTANT] = result->type,
                                                    [ELEMENTWISE_FUNCTION_CONSTANT] = glu.variant}};
    emit(builder, kernel, views, 2, (float[4]){glu.alpha, glu.limit});
    return true;
}

// `function` is applied to each element first.
struct operand {
    const struct value *value;
    uint32_t function;
};

static uint32_t operation_of(enum op op) {
    switch (op) {
    case OP_ADD:
    case OP_ADD1: return BINARY_ADD;
    case OP_SUB: return BINARY_SUB;
    case OP_MUL: return BINARY_MUL;
    default: return BINARY_DIV;
    }
}

static bool lower_operands(struct builder *builder, const struct node *node, struct operand first,
                           struct operand second) {
    const struct value *result = node->result;
    if (!builder_require_float(builder, result, "the result") ||
        !builder_require_float(builder, first.value, "the first operand") ||
        !builder_require_float(builder, second.value, "the second operand")) {
        return false;
    }
    struct view views[3] = {view_of(result), view_of(first.value), view_of(second.value)};
    const struct gpu_kernel kernel = {
        &shader_binary, .constants = {[ELEMENTWISE_RESULT_TYPE_CONSTANT] = result->type,
                                      [ELEMENTWISE_FIRST_TYPE_CONSTANT] = first.value->type,
                                      [ELEMENTWISE_SECOND_TYPE_CONSTANT] = second.value->type,
                                      [ELEMENTWISE_OPERATION_CONSTANT] = operation_of(node->op),
                                      [ELEMENTWISE_FIRST_FUNCTION_CONSTANT] = first.function,
                                      [ELEMENTWISE_SECOND_FUNCTION_CONSTANT] = second.function}};
    emit(builder, kernel, views, 2, (float[4]){0});
    return true;
}

bool lower_binary(struct builder *builder, struct node *node) {
    return lower_operands(builder, node, (struct operand){node_source(node, 0), ACTIVATION_IDENTITY},
                          (struct operand){node_source(node, 1), ACTIVATION_IDENTITY});
}

// The root is a MUL with a UNARY node, its gate, on either operand or both.
bool fuse_gate(struct builder *builder, struct node *node) {
    struct operand operands[2];
    for (int slot = 0; slot < 2; slot++) {
        struct operand *operand = &operands[slot];
        *operand = (struct operand){node_source(node, slot), ACTIVATION_IDENTITY};
        activation_take(builder, &operand->value, &operand->function);
    }
    return (operands[0].function != ACTIVATION_IDENTITY || operands[1].function != ACTIVATION_IDENTITY) &&
           lower_operands(builder, node, operands[0], operands[1]);
}

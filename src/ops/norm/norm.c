// NORM, RMS_NORM and L2_NORM, alone and with the scale, gain, bias or gate that follows them.
#include "ops/norm/norm.h"

#include "ops/activation.h"
#include "ops/fusion.h"
#include "ops/notes.h"
#include "ops/table.h"
#include "shaders.h"

struct norm {
    uint32_t kind, last_use, gate;
    float epsilon, scale;
    const struct ggml_tensor *source, *gain, *last;
};

static struct norm read_norm(struct node *node) {
    const enum ggml_op op = node->tensor->op;
    return (struct norm){.kind = op == GGML_OP_NORM      ? NORM_STANDARD
                                 : op == GGML_OP_L2_NORM ? NORM_L2
                                                         : NORM_RMS,
                         .epsilon = node_float(node, 0),
                         .scale = 1,
                         .source = node_source(node, 0)};
}

static bool emit(struct planner *planner, const struct norm *norm, const struct ggml_tensor *result) {
    if (!planner_require_type(planner, result, GGML_TYPE_F32, "the result") ||
        !planner_require_type(planner, norm->source, GGML_TYPE_F32, "the source") ||
        !planner_require_walkable_rows(planner, result->ne[0])) {
        return false;
    }
    // An absent operand is never read; the source stands in for it.
    const struct view views[] = {view_of(result), view_of(norm->source),
                                 view_of(norm->gain ? norm->gain : norm->source),
                                 view_of(norm->last ? norm->last : norm->source)};
    norm_arguments arguments = {.result = view_strided(&views[0]),
                                .source = view_strided(&views[1]),
                                .gain = view_strided(&views[2]),
                                .last = view_strided(&views[3]),
                                .epsilon = norm->epsilon,
                                .scale = norm->scale};
    struct dispatch dispatch = {
        .kernel = {&shader_norm,
                   .constants = {[3] = norm->kind, norm->gain != NULL, norm->last_use, norm->gate}},
        WITH_ARGUMENTS(arguments),
        .reads = {tensor_range(norm->source), tensor_range(norm->gain), tensor_range(norm->last)},
        .writes = {tensor_range(result)}};
    arguments.shape =
        walk_rows(planner, views[0].extent, views_width(views, COUNT_OF(views)) == 4, &dispatch);
    planner_emit(planner, &dispatch);
    return true;
}

bool plan_norm(struct planner *planner, struct node *node) {
    const struct norm norm = read_norm(node);
    return emit(planner, &norm, node->tensor);
}

// Whole f32 rows, and in each other dimension either all of the result's or one for all.
static bool fits_rows(const struct ggml_tensor *operand, const struct ggml_tensor *result) {
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        if (operand->ne[dim] != result->ne[dim] && (dim == 0 || operand->ne[dim] != 1)) {
            return false;
        }
    }
    return operand->type == GGML_TYPE_F32;
}

static bool is_laid_out_like(const struct ggml_tensor *operand, const struct ggml_tensor *result) {
    return ggml_is_contiguous(operand) && ggml_are_same_shape(operand, result);
}

static void leave_note(struct planner *planner, const struct norm *norm, const struct ggml_tensor *result) {
    if (norm->kind == NORM_RMS && norm->gain && ggml_is_vector(norm->gain) &&
        ggml_is_contiguous(norm->gain) && ggml_is_contiguous(result) &&
        is_laid_out_like(norm->source, result) &&
        (!norm->last || (norm->last_use == NORM_LAST_GATES && is_laid_out_like(norm->last, result)))) {
        note_leave(planner, &(struct note){NOTE_NORM, result, .norm = {norm->source, norm->gain, norm->last},
                                           norm->gate, norm->epsilon});
    }
}

static bool emit_fused(struct planner *planner, const struct norm *norm, const struct ggml_tensor *result) {
    const struct ggml_tensor *inputs[] = {norm->source, norm->gain, norm->last};
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        if (inputs[i]) {
            if (!fits_rows(inputs[i], result)) {
                return false;
            }
            fusion_allow_in_place(planner, inputs[i], result);
        }
    }
    if (!emit(planner, norm, result)) {
        return false;
    }
    leave_note(planner, norm, result);
    return true;
}

static bool is_norm(const struct ggml_tensor *tensor) {
    return tensor->op == GGML_OP_RMS_NORM || tensor->op == GGML_OP_NORM || tensor->op == GGML_OP_L2_NORM;
}

static bool is_norm_with_gain(const struct ggml_tensor *tensor) {
    struct node peek = {.tensor = tensor};
    return tensor->op == GGML_OP_MUL && (is_norm(node_source(&peek, 0)) || is_norm(node_source(&peek, 1)));
}

static bool absorb_norm(struct planner *planner, const struct ggml_tensor *tensor, struct norm *norm) {
    struct node *node = is_norm(tensor) ? fusion_absorb_producer(planner, tensor, tensor->op) : NULL;
    if (node) {
        *norm = read_norm(node);
    }
    return node != NULL;
}

static bool absorb_norm_of_product(struct planner *planner, struct node *product, struct norm *norm) {
    const int slot = is_norm(node_source(product, 0)) ? 0 : 1;
    if (product->tensor->type != GGML_TYPE_F32 || !absorb_norm(planner, node_source(product, slot), norm)) {
        return false;
    }
    norm->gain = node_source(product, 1 - slot);
    return true;
}

// One operand of `node` is a norm times its gain; the other becomes the last operand.
static bool absorb_norm_with_gain(struct planner *planner, struct node *node, struct norm *norm) {
    const int slot = is_norm_with_gain(node_source(node, 0)) ? 0 : 1;
    struct node *product = fusion_absorb_producer(planner, node_source(node, slot), GGML_OP_MUL);
    if (!product || !absorb_norm_of_product(planner, product, norm)) {
        return false;
    }
    norm->last = node_source(node, 1 - slot);
    return true;
}

// norm(x) * scale
bool fuse_norm_scale(struct planner *planner, struct node *node) {
    struct norm norm;
    if (node_float(node, 1) != 0 || !absorb_norm(planner, node_source(node, 0), &norm)) {
        return false;
    }
    norm.scale = node_float(node, 0);
    return emit_fused(planner, &norm, node->tensor);
}

// norm(x) * gain
bool fuse_norm_gain(struct planner *planner, struct node *node) {
    struct norm norm;
    return absorb_norm_of_product(planner, node, &norm) && emit_fused(planner, &norm, node->tensor);
}

// norm(x) * gain + bias
bool fuse_norm_gain_add(struct planner *planner, struct node *node) {
    struct norm norm;
    if (!absorb_norm_with_gain(planner, node, &norm)) {
        return false;
    }
    norm.last_use = NORM_LAST_ADDED;
    return emit_fused(planner, &norm, node->tensor);
}

// norm(x) * gain * activation(z)
bool fuse_norm_gain_gate(struct planner *planner, struct node *node) {
    struct norm norm;
    if (!absorb_norm_with_gain(planner, node, &norm)) {
        return false;
    }
    norm.last_use = NORM_LAST_GATES;
    return activation_absorb(planner, &norm.last, &norm.gate) && emit_fused(planner, &norm, node->tensor);
}

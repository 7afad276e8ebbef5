// NORM, RMS_NORM and L2_NORM, alone and with the scale, gain, bias or gate that follows them.
#include "ops/norm/norm.h"

#include "kernel/activation.h"
#include "kernel/match.h"
#include "ops/table.h"
#include "shaders.h"

struct norm {
    uint32_t kind, last_use, gate;
    float epsilon, scale;
    const struct value *source, *gain, *last;
};

static struct norm read_norm(struct node *node) {
    const enum op op = node->op;
    return (struct norm){.kind = op == OP_NORM      ? NORM_STANDARD
                                 : op == OP_L2_NORM ? NORM_L2
                                                    : NORM_RMS,
                         .epsilon = node_float(node, 0),
                         .scale = 1,
                         .source = node_source(node, 0)};
}

static bool emit(struct builder *builder, const struct norm *norm, const struct value *result) {
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_type(builder, norm->source, GGML_TYPE_F32, "the source") ||
        !builder_require_walkable_rows(builder, result->ne[0])) {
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
        .reads = {value_range(norm->source), value_range(norm->gain), value_range(norm->last)},
        .writes = {value_range(result)}};
    arguments.shape =
        walk_rows(builder, views[0].extent, views_width(views, COUNT_OF(views)) == 4, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}

bool lower_norm(struct builder *builder, struct node *node) {
    const struct norm norm = read_norm(node);
    return emit(builder, &norm, node->result);
}

// Whole f32 rows, and in each other dimension either all of the result's or one for all.
static bool fits_rows(const struct value *operand, const struct value *result) {
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        if (operand->ne[dim] != result->ne[dim] && (dim == 0 || operand->ne[dim] != 1)) {
            return false;
        }
    }
    return operand->type == GGML_TYPE_F32;
}

static bool is_laid_out_like(const struct value *operand, const struct value *result) {
    return value_is_contiguous(operand) && same_shape(operand, result);
}

static void leave_note(struct builder *builder, const struct norm *norm, const struct value *result) {
    if (norm->kind == NORM_RMS && norm->gain && value_is_vector(norm->gain) &&
        value_is_contiguous(norm->gain) && value_is_contiguous(result) &&
        is_laid_out_like(norm->source, result) &&
        (!norm->last || (norm->last_use == NORM_LAST_GATES && is_laid_out_like(norm->last, result)))) {
        note_leave(builder, &(struct note){NOTE_NORM, result, .norm = {norm->source, norm->gain, norm->last},
                                           norm->gate, norm->epsilon});
    }
}

static bool emit_fused(struct builder *builder, const struct norm *norm, const struct value *result) {
    const struct value *inputs[] = {norm->source, norm->gain, norm->last};
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        if (inputs[i]) {
            if (!fits_rows(inputs[i], result)) {
                return false;
            }
            fusion_allow_in_place(builder, inputs[i], result);
        }
    }
    if (!emit(builder, norm, result)) {
        return false;
    }
    leave_note(builder, norm, result);
    return true;
}

static bool is_norm(const struct value *tensor) {
    return tensor->op == OP_RMS_NORM || tensor->op == OP_NORM || tensor->op == OP_L2_NORM;
}

static bool is_norm_with_gain(const struct value *tensor) {
    struct node peek = {.tensor = tensor};
    return tensor->op == OP_MUL && (is_norm(node_source(&peek, 0)) || is_norm(node_source(&peek, 1)));
}

static bool absorb_norm(struct builder *builder, const struct value *tensor, struct norm *norm) {
    struct node *node = is_norm(tensor) ? match_take(builder, producer_of(tensor, tensor->op)) : NULL;
    if (node) {
        *norm = read_norm(node);
    }
    return node != NULL;
}

static bool absorb_norm_of_product(struct builder *builder, struct node *product, struct norm *norm) {
    const int slot = is_norm(node_source(product, 0)) ? 0 : 1;
    if (product->result->type != GGML_TYPE_F32 || !absorb_norm(builder, node_source(product, slot), norm)) {
        return false;
    }
    norm->gain = node_source(product, 1 - slot);
    return true;
}

// One operand of `node` is a norm times its gain; the other becomes the last operand.
static bool absorb_norm_with_gain(struct builder *builder, struct node *node, struct norm *norm) {
    const int slot = is_norm_with_gain(node_source(node, 0)) ? 0 : 1;
    struct node *product = match_take(builder, producer_of(node_source(node, slot), OP_MUL));
    if (!product || !absorb_norm_of_product(builder, product, norm)) {
        return false;
    }
    norm->last = node_source(node, 1 - slot);
    return true;
}

// norm(x) * scale
bool fuse_norm_scale(struct builder *builder, struct node *node) {
    struct norm norm;
    if (node_float(node, 1) != 0 || !absorb_norm(builder, node_source(node, 0), &norm)) {
        return false;
    }
    norm.scale = node_float(node, 0);
    return emit_fused(builder, &norm, node->result);
}

// norm(x) * gain
bool fuse_norm_gain(struct builder *builder, struct node *node) {
    struct norm norm;
    return absorb_norm_of_product(builder, node, &norm) && emit_fused(builder, &norm, node->result);
}

// norm(x) * gain + bias
bool fuse_norm_gain_add(struct builder *builder, struct node *node) {
    struct norm norm;
    if (!absorb_norm_with_gain(builder, node, &norm)) {
        return false;
    }
    norm.last_use = NORM_LAST_ADDED;
    return emit_fused(builder, &norm, node->result);
}

// norm(x) * gain * activation(z)
bool fuse_norm_gain_gate(struct builder *builder, struct node *node) {
    struct norm norm;
    if (!absorb_norm_with_gain(builder, node, &norm)) {
        return false;
    }
    norm.last_use = NORM_LAST_GATES;
    return activation_take(builder, &norm.last, &norm.gate) && emit_fused(builder, &norm, node->result);
}

// NORM, RMS_NORM, L2_NORM and GROUP_NORM, alone or with the scale, gain, bias or gate that follows them.
#include "ops/norm/norm.h"

#include "kernel/activation.h"
#include "kernel/match.h"
#include "ops/matmul/matmul.h"
#include "ops/table.h"
#include "shaders.h"

// A few long rows take as long as one workgroup does, so they get as many threads as they can use. That
// changes the order of the sums, so the limits lie beyond any small batch: a head is shorter, and a token has
// few rows this long.
#define LONG_ROW (PROLOGUE_SHORT_NORM + 1)
#define FEW_ROWS 64

// result = normalised(source) * scale [* gain] [+ last, or * gate(last)]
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
    const bool is_latency = result->ne[0] >= LONG_ROW && value_rows(result) <= FEW_ROWS;
    // The output head recomputes the last norm, but with MTP it reads it. The logits must not tell which.
    if (is_latency && norm->kind == NORM_RMS && norm->gain && !norm->last &&
        same_shape(norm->source, result) &&
        matmul_emit_norm(builder, norm->source, norm->epsilon, norm->gain, result)) {
        return true;
    }
    // An absent operand has the source's layout here, so that it does not restrict the width.
    const struct view views[] = {view_of(result), view_of(norm->source),
                                 view_of(norm->gain ? norm->gain : norm->source),
                                 view_of(norm->last ? norm->last : norm->source)};
    norm_arguments arguments = {
        .result = bind_view(builder, ACCESS_WRITE, &views[0]),
        .source = bind_elementwise(builder, &views[1], &views[0]),
        .gain = norm->gain ? bind_elementwise(builder, &views[2], &views[0]) : (strided){0},
        .last = norm->last ? bind_elementwise(builder, &views[3], &views[0]) : (strided){0},
        .epsilon = norm->epsilon,
        .scale = norm->scale};
    struct dispatch dispatch = {
        .kernel = {&shader_norm, .constants = {[NORM_KIND_CONSTANT] = norm->kind,
                                               [NORM_HAS_GAIN_CONSTANT] = norm->gain != NULL,
                                               [NORM_LAST_CONSTANT] = norm->last_use,
                                               [NORM_GATE_CONSTANT] = norm->gate}},
        WITH_ARGUMENTS(arguments)};
    arguments.shape = walk_rows(builder, views[0].extent, views_width(views, COUNT_OF(views)) == 4,
                                is_latency ? 1 : ROW_MOST_HELD_VEC4S, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}

bool lower_norm(struct builder *builder, struct node *node) {
    const struct norm norm = read_norm(node);
    return emit(builder, &norm, node->result);
}

// `groups` groups of `length` elements in every batch, from element `first` on, with a group as a row.
static struct value groups_as_rows(const struct value *value, int64_t first, int64_t length, int64_t groups) {
    const struct value layout = {.type = GGML_TYPE_F32,
                                 .ne = {length, groups, 1, value->ne[3]},
                                 .nb = {sizeof(float), length * sizeof(float), value->nb[3], value->nb[3]}};
    struct value rows = value_laid_over(&layout, value);
    rows.offset += first * sizeof(float);
    return rows;
}

static bool emit_groups(struct builder *builder, struct node *node, int64_t first, int64_t length,
                        int64_t groups) {
    const struct value source = groups_as_rows(node_source(node, 0), first, length, groups);
    const struct value result = groups_as_rows(node->result, first, length, groups);
    const struct norm norm = {
        .kind = NORM_STANDARD, .epsilon = node_float(node, 1), .scale = 1, .source = &source};
    return value_is_empty(&result) || emit(builder, &norm, &result);
}

bool lower_group_norm(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *source = node_source(node, 0);
    const int32_t groups = node_word(node, 0);
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_type(builder, source, GGML_TYPE_F32, "the source")) {
        return false;
    }
    if (groups < 1 || !value_is_contiguous(source) || !value_is_contiguous(result)) {
        return builder_decline(builder, "there is no group, or a tensor is not contiguous");
    }
    // The last group takes the channels that are left.
    const int64_t channel = source->ne[0] * source->ne[1], batch = channel * source->ne[2];
    const int64_t length = channel * (int64_t)divide_up(source->ne[2], groups);
    return emit_groups(builder, node, 0, length, batch / length) &&
           emit_groups(builder, node, batch - batch % length, batch % length, 1);
}

static struct node *norm_producer_of(const struct value *value) {
    const enum op op = value->producer ? value->producer->op : OP_NONE;
    return op == OP_RMS_NORM || op == OP_NORM || op == OP_L2_NORM ? producer_of(value, op) : NULL;
}

static bool take_norm(struct builder *builder, const struct value *value, struct norm *norm) {
    struct node *node = match_take(builder, norm_producer_of(value));
    if (node) {
        *norm = read_norm(node);
    }
    return node != NULL;
}

// mul = norm(x) * gain, in either order.
static bool take_norm_of_mul(struct builder *builder, struct node *mul, struct norm *norm) {
    const int slot = norm_producer_of(node_source(mul, 0)) ? 0 : 1;
    if (mul->result->type != GGML_TYPE_F32 || !take_norm(builder, node_source(mul, slot), norm)) {
        return false;
    }
    norm->gain = node_source(mul, 1 - slot);
    return true;
}

// root = norm(x) * gain + last, or norm(x) * gain * gate(last), with the norm's side in `slot`.
static bool take_with_last(struct builder *builder, struct node *root, int slot, struct norm *norm) {
    struct node *mul = match_take(builder, producer_of(node_source(root, slot), OP_MUL));
    if (!mul || !take_norm_of_mul(builder, mul, norm)) {
        return false;
    }
    norm->last = node_source(root, 1 - slot);
    norm->last_use = root->op == OP_ADD ? NORM_LAST_ADDED : NORM_LAST_GATES;
    return root->op == OP_ADD || activation_take(builder, &norm->last, &norm->gate);
}

// An operand has whole f32 rows, and in each other dimension either all of the result's or one for all.
static bool fits_rows(const struct value *operand, const struct value *result) {
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        if (operand->ne[dim] != result->ne[dim] && (dim == 0 || operand->ne[dim] != 1)) {
            return false;
        }
    }
    return operand->type == GGML_TYPE_F32;
}

static bool operands_fit(const struct norm *norm, const struct value *result) {
    return fits_rows(norm->source, result) && (!norm->gain || fits_rows(norm->gain, result)) &&
           (!norm->last || fits_rows(norm->last, result));
}

// The root is the SCALE of a norm, the MUL by its gain, or the ADD or gating MUL that follows the gain.
bool fuse_norm(struct builder *builder, struct node *root) {
    struct norm norm = {0};
    if (root->op == OP_SCALE) {
        if (node_float(root, 1) != 0 || !take_norm(builder, node_source(root, 0), &norm)) {
            return false;
        }
        norm.scale = node_float(root, 0);
        return operands_fit(&norm, root->result) && emit(builder, &norm, root->result);
    }
    for (int slot = 0; slot < 2; slot++) {
        const struct mark mark = match_mark(builder);
        if (match_commit(builder, &mark,
                         take_with_last(builder, root, slot, &norm) && operands_fit(&norm, root->result))) {
            return emit(builder, &norm, root->result);
        }
    }
    return root->op == OP_MUL && take_norm_of_mul(builder, root, &norm) &&
           operands_fit(&norm, root->result) && emit(builder, &norm, root->result);
}

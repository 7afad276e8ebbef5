// ROPE and ROPE_BACK, alone, after an RMS norm of each head, or written straight into the KV cache.
#include "ops/rope/rope.h"

#include <math.h>

#include "ops/copy/set_rows.h"
#include "ops/element.h"
#include "ops/fusion.h"
#include "ops/norm/prescale.h"
#include "ops/table.h"
#include "shaders.h"

enum {
    WORD_DIMENSIONS = 1,
    WORD_MODE = 2,
    WORD_TRAINED_CONTEXT = 4,
    WORD_BASE,
    WORD_POSITION_SCALE,
    WORD_EXTRAPOLATION,
    WORD_MAGNITUDE,
    WORD_BETA_FAST,
    WORD_BETA_SLOW,
    WORD_SECTIONS,
    WORD_OFFSET = 15,
};

// A thread multiplies its way down to its pair's frequency.
#define MOST_PAIRS 32768
#define NORM_THREADS_CONSTANT 6

struct rope {
    const struct ggml_tensor *source, *positions, *factors;
    struct view heads; // the source or, with a norm, what that is taken of
    bool has_norm;
    const struct ggml_tensor *gain;
    uint32_t position_rule;
    bool pairs_are_neighbours;
    rope_arguments arguments;
};

static bool read_mode(struct planner *planner, struct node *node, struct rope *rope) {
    const int32_t mode = node_word(node, WORD_MODE);
    rope->pairs_are_neighbours = mode == GGML_ROPE_TYPE_NORMAL;
    switch (mode) {
    case GGML_ROPE_TYPE_NORMAL:
    case GGML_ROPE_TYPE_NEOX: rope->position_rule = ROPE_ONE_POSITION; return true;
    case GGML_ROPE_TYPE_MROPE: rope->position_rule = ROPE_SECTIONS; break;
    case GGML_ROPE_TYPE_VISION: rope->position_rule = ROPE_SECTIONS_RESTARTING; break;
    case GGML_ROPE_TYPE_IMROPE: rope->position_rule = ROPE_SECTIONS_INTERLEAVED; break;
    default: return planner_decline_mode(planner, "mode", mode);
    }
    uint64_t total = 0;
    for (int i = 0; i < GGML_MROPE_SECTIONS; i++) {
        rope->arguments.sections[i] = node_word(node, WORD_SECTIONS + i);
        total += rope->arguments.sections[i];
    }
    if (total == 0 || total > (uint64_t)node->tensor->ne[0]) {
        return planner_decline(planner, "the sections are empty or longer than a head");
    }
    rope->arguments.section_total = divisor_of(total);
    return true;
}

static bool read_span(struct planner *planner, struct node *node, struct rope *rope) {
    const int64_t head_size = node->tensor->ne[0], offset = node_word(node, WORD_OFFSET);
    const int64_t dimensions = node_word(node, WORD_DIMENSIONS);
    // The vision mode counts pairs, and rotates the whole head.
    const bool is_vision = rope->position_rule == ROPE_SECTIONS_RESTARTING;
    const int64_t span = is_vision ? 2 * dimensions : dimensions;
    if (span < 0 || offset < 0 || (span | offset | head_size) % 2 != 0 || offset + span > head_size ||
        span / 2 > MOST_PAIRS || (is_vision && span != head_size)) {
        return planner_decline(planner, "cannot rotate %lld elements from %lld in a head of %lld",
                               (long long)span, (long long)offset, (long long)head_size);
    }
    rope->arguments.pairs = span / 2;
    rope->arguments.offset = offset;
    return true;
}

static void read_angles(struct node *node, rope_arguments *arguments) {
    const int32_t dimensions = node_word(node, WORD_DIMENSIONS);
    const float base = node_float(node, WORD_BASE);
    float magnitude = node_float(node, WORD_MAGNITUDE), ramp[2];
    ggml_rope_yarn_corr_dims(dimensions, node_word(node, WORD_TRAINED_CONTEXT), base,
                             node_float(node, WORD_BETA_FAST), node_float(node, WORD_BETA_SLOW), ramp);
    arguments->frequency_ratio = powf(base, -2.0F / (float)dimensions);
    arguments->position_scale = node_float(node, WORD_POSITION_SCALE);
    arguments->extrapolation = node_float(node, WORD_EXTRAPOLATION);
    arguments->ramp_length = 1;
    if (arguments->extrapolation != 0) {
        arguments->ramp_start = ramp[0];
        arguments->ramp_length = fmaxf(0.001F, ramp[1] - ramp[0]);
        magnitude *= 1 + 0.1F * logf(1 / arguments->position_scale);
    }
    arguments->cosine_scale = magnitude;
    arguments->sine_scale = node->tensor->op == GGML_OP_ROPE_BACK ? -magnitude : magnitude;
}

static bool require_list(struct planner *planner, const struct ggml_tensor *list, enum ggml_type type,
                         int64_t length, const char *role) {
    return planner_require_type(planner, list, type, role) &&
           ((list->ne[0] >= length && ggml_is_contiguous(list)) ||
            planner_decline(planner, "%s are not a packed list of %lld", role, (long long)length));
}

static bool read_rope(struct planner *planner, struct node *node, struct rope *rope) {
    *rope = (struct rope){
        .source = node_source(node, 0), .positions = node_source(node, 1), .factors = node_source(node, 2)};
    if (!planner_require_float(planner, node->tensor, "the result") ||
        !planner_require_type(planner, rope->source, node->tensor->type, "the source") ||
        !read_mode(planner, node, rope) || !read_span(planner, node, rope)) {
        return false;
    }
    rope->heads = view_of(rope->source);
    read_angles(node, &rope->arguments);
    const int64_t per_token = rope->position_rule == ROPE_ONE_POSITION ? 1 : GGML_MROPE_SECTIONS;
    return require_list(planner, rope->positions, GGML_TYPE_I32, per_token * node->tensor->ne[2],
                        "the positions") &&
           (!rope->factors || require_list(planner, rope->factors, GGML_TYPE_F32, rope->arguments.pairs,
                                           "the frequency factors"));
}

// With `target_rows`, dimension 2 of `result` is the cache's rows. Fails if the heads have a norm
// and are too long for one workgroup.
static bool emit(struct planner *planner, const struct rope *rope, struct view result,
                 const struct ggml_tensor *target_rows) {
    const struct view source = rope->heads;
    const uint64_t source_bytes = ggml_type_size(source.type), result_bytes = ggml_type_size(result.type);
    const bool one_access = rope->pairs_are_neighbours && view_rows_aligned(&source, 2 * source_bytes) &&
                            view_rows_aligned(&result, 2 * result_bytes);
    rope_arguments arguments = rope->arguments;
    arguments.result = view_strided(&result);
    arguments.source = view_strided(&source);
    arguments.positions = tensor_address(rope->positions);
    arguments.factors = tensor_address(rope->factors);
    arguments.target_rows = tensor_address(target_rows);
    arguments.gain = tensor_address(rope->gain);
    arguments.index_report = planner_index_report(planner);
    arguments.target_row_count = result.extent[2];
    arguments.heads = source.extent[1];
    struct dispatch dispatch = {
        .kernel = {&shader_rope,
                   .constants = {source.type, result.type, rope->position_rule, rope->pairs_are_neighbours,
                                 one_access, target_rows ? ggml_type_size(target_rows->type) : 0}},
        WITH_ARGUMENTS(arguments),
        .reads = {view_range(&source), tensor_range(rope->positions), tensor_range(rope->factors),
                  tensor_range(target_rows), tensor_range(rope->gain)},
        .writes = {view_range(&result)},
        .bytes = view_elements(&source) * (source_bytes + result_bytes)};
    const uint64_t extent[4] = {source.extent[0] / 2, divide_up(source.extent[1], ROPE_HEADS_PER_THREAD),
                                source.extent[2], source.extent[3]};
    arguments.shape = walk_elements(planner, extent, 1, &dispatch);
    if (rope->has_norm && dispatch.grid[0] > 1) {
        return false;
    }
    dispatch.kernel.constants[NORM_THREADS_CONSTANT] =
        rope->has_norm ? 1U << arguments.shape.row_threads_log2 : 0;
    planner_emit(planner, &dispatch);
    return true;
}

bool plan_rope(struct planner *planner, struct node *node) {
    struct rope rope;
    return read_rope(planner, node, &rope) && emit(planner, &rope, view_of(node->tensor), NULL);
}

static bool is_gain(const struct ggml_tensor *gain, int64_t head_size) {
    return gain->type == GGML_TYPE_F32 && ggml_is_vector(gain) && ggml_is_contiguous(gain) &&
           gain->ne[0] == head_size;
}

// source = RMS_NORM(heads) [* gain], perhaps reshaped.
static bool absorb_norm(struct planner *planner, struct rope *rope) {
    const struct ggml_tensor *source = rope->source;
    struct node *product = fusion_absorb_reshaped_producer(planner, source, GGML_OP_MUL);
    struct node *norm = fusion_absorb_reshaped_producer(planner, product ? node_source(product, 0) : source,
                                                        GGML_OP_RMS_NORM);
    if (!norm) {
        return false;
    }
    const struct ggml_tensor *heads = node_source(norm, 0);
    rope->has_norm = true;
    rope->gain = product ? node_source(product, 1) : NULL;
    rope->arguments.norm_epsilon = node_float(norm, 0);
    if (ggml_are_same_shape(heads, source)) {
        rope->heads = view_of(heads);
    } else if (ggml_is_contiguous(heads) && heads->ne[0] == source->ne[0]) {
        rope->heads.address = tensor_address(heads);
    } else {
        return false;
    }
    return norm_can_prescale(rope->arguments.norm_epsilon) && heads->type == GGML_TYPE_F32 &&
           source->type == GGML_TYPE_F32 && (!rope->gain || is_gain(rope->gain, heads->ne[0]));
}

bool fuse_norm_rope(struct planner *planner, struct node *node) {
    struct rope rope;
    return read_rope(planner, node, &rope) && absorb_norm(planner, &rope) &&
           emit(planner, &rope, view_of(node->tensor), NULL);
}

// ROPE, a VIEW that joins each token's heads into one row, and SET_ROWS.
static bool fuse_store(struct planner *planner, struct node *node, bool with_norm) {
    struct set_rows store;
    if (!set_rows_read(planner, node, &store) || !ggml_is_contiguous(store.indices)) {
        return false;
    }
    const struct ggml_tensor *cache = node->tensor, *rows = store.source;
    struct node *view = fusion_absorb_producer(planner, rows, GGML_OP_VIEW);
    struct node *rotation = view ? fusion_absorb_producer(planner, node_source(view, 0), GGML_OP_ROPE) : NULL;
    struct rope rope;
    if (!rotation || view_node_offset(view) != 0 || !read_rope(planner, rotation, &rope) ||
        (with_norm && !absorb_norm(planner, &rope))) {
        return false;
    }
    const struct ggml_tensor *heads = rotation->tensor;
    if (heads->type != GGML_TYPE_F32 || !ggml_is_contiguous(heads) || !ggml_is_contiguous(rows) ||
        !ggml_is_matrix(rows) || heads->ne[3] != 1 || rows->ne[0] != heads->ne[0] * heads->ne[1] ||
        rows->ne[1] != heads->ne[2]) {
        return false;
    }
    const struct view target = {cache->type,
                                tensor_address(cache),
                                {heads->ne[0], heads->ne[1], cache->ne[1], 1},
                                {cache->nb[0], heads->ne[0] * cache->nb[0], cache->nb[1], 0}};
    fusion_allow_overlap(planner, store.target);
    return emit(planner, &rope, target, store.indices);
}

bool fuse_rope_store(struct planner *planner, struct node *node) {
    return fuse_store(planner, node, false);
}

bool fuse_norm_rope_store(struct planner *planner, struct node *node) {
    return fuse_store(planner, node, true);
}

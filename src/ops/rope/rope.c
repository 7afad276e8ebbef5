// ROPE and ROPE_BACK, alone, after an RMS norm of each head, or written straight into the KV cache.
#include "ops/rope/rope.h"

#include <math.h>

#include "kernel/element.h"
#include "kernel/match.h"
#include "kernel/norm_prescale.h"
#include "ops/copy/set_rows.h"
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
    const struct value *source, *positions, *factors;
    struct view heads; // the source or, with a norm, what that is taken of
    bool has_norm;
    const struct value *gain;
    uint32_t position_rule;
    bool pairs_are_neighbours;
    rope_arguments arguments;
};

static bool read_mode(struct builder *builder, struct node *node, struct rope *rope) {
    const int32_t mode = node_word(node, WORD_MODE);
    rope->pairs_are_neighbours = mode == GGML_ROPE_TYPE_NORMAL;
    switch (mode) {
    case GGML_ROPE_TYPE_NORMAL:
    case GGML_ROPE_TYPE_NEOX: rope->position_rule = ROPE_ONE_POSITION; return true;
    case GGML_ROPE_TYPE_MROPE: rope->position_rule = ROPE_SECTIONS; break;
    case GGML_ROPE_TYPE_VISION: rope->position_rule = ROPE_SECTIONS_RESTARTING; break;
    case GGML_ROPE_TYPE_IMROPE: rope->position_rule = ROPE_SECTIONS_INTERLEAVED; break;
    default: return builder_decline_mode(builder, "mode", mode);
    }
    uint64_t total = 0;
    for (int i = 0; i < GGML_MROPE_SECTIONS; i++) {
        rope->arguments.sections[i] = node_word(node, WORD_SECTIONS + i);
        total += rope->arguments.sections[i];
    }
    if (total == 0 || total > (uint64_t)node->result->ne[0]) {
        return builder_decline(builder, "the sections are empty or longer than a head");
    }
    rope->arguments.section_total = divisor_of(total);
    return true;
}

static bool read_span(struct builder *builder, struct node *node, struct rope *rope) {
    const int64_t head_size = node->result->ne[0], offset = node_word(node, WORD_OFFSET);
    const int64_t dimensions = node_word(node, WORD_DIMENSIONS);
    // The vision mode counts pairs, and rotates the whole head.
    const bool is_vision = rope->position_rule == ROPE_SECTIONS_RESTARTING;
    const int64_t span = is_vision ? 2 * dimensions : dimensions;
    if (span < 0 || offset < 0 || (span | offset | head_size) % 2 != 0 || offset + span > head_size ||
        span / 2 > MOST_PAIRS || (is_vision && span != head_size)) {
        return builder_decline(builder, "cannot rotate %lld elements from %lld in a head of %lld",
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
    arguments->sine_scale = node->op == OP_ROPE_BACK ? -magnitude : magnitude;
}

static bool require_list(struct builder *builder, const struct value *list, enum ggml_type type,
                         int64_t length, const char *role) {
    return builder_require_type(builder, list, type, role) &&
           ((list->ne[0] >= length && value_is_contiguous(list)) ||
            builder_decline(builder, "%s are not a packed list of %lld", role, (long long)length));
}

static bool read_rope(struct builder *builder, struct node *node, struct rope *rope) {
    *rope = (struct rope){
        .source = node_source(node, 0), .positions = node_source(node, 1), .factors = node_source(node, 2)};
    if (!builder_require_float(builder, node->result, "the result") ||
        !builder_require_type(builder, rope->source, node->result->type, "the source") ||
        !read_mode(builder, node, rope) || !read_span(builder, node, rope)) {
        return false;
    }
    rope->heads = view_of(rope->source);
    read_angles(node, &rope->arguments);
    const int64_t per_token = rope->position_rule == ROPE_ONE_POSITION ? 1 : GGML_MROPE_SECTIONS;
    return require_list(builder, rope->positions, GGML_TYPE_I32, per_token * node->result->ne[2],
                        "the positions") &&
           (!rope->factors || require_list(builder, rope->factors, GGML_TYPE_F32, rope->arguments.pairs,
                                           "the frequency factors"));
}

// With `target_rows`, dimension 2 of `result` is the cache's rows. Fails if the heads have a norm
// and are too long for one workgroup.
static bool emit(struct builder *builder, const struct rope *rope, struct view result,
                 const struct value *target_rows) {
    const struct view source = rope->heads;
    const uint64_t source_bytes = ggml_type_size(source.type), result_bytes = ggml_type_size(result.type);
    const bool one_access = rope->pairs_are_neighbours && view_rows_aligned(&source, 2 * source_bytes) &&
                            view_rows_aligned(&result, 2 * result_bytes);
    rope_arguments arguments = rope->arguments;
    arguments.result = view_strided(&result);
    arguments.source = view_strided(&source);
    arguments.positions = value_address(rope->positions);
    arguments.factors = value_address(rope->factors);
    arguments.target_rows = value_address(target_rows);
    arguments.gain = value_address(rope->gain);
    arguments.index_report = builder_index_report(builder);
    arguments.target_row_count = result.extent[2];
    arguments.heads = source.extent[1];
    struct dispatch dispatch = {
        .kernel = {&shader_rope,
                   .constants = {source.type, result.type, rope->position_rule, rope->pairs_are_neighbours,
                                 one_access, target_rows ? ggml_type_size(target_rows->type) : 0}},
        WITH_ARGUMENTS(arguments),
        .reads = {view_range(&source), value_range(rope->positions), value_range(rope->factors),
                  value_range(target_rows), value_range(rope->gain)},
        .writes = {view_range(&result)},
        .bytes = view_elements(&source) * (source_bytes + result_bytes)};
    const uint64_t extent[4] = {source.extent[0] / 2, divide_up(source.extent[1], ROPE_HEADS_PER_THREAD),
                                source.extent[2], source.extent[3]};
    arguments.shape = walk_elements(builder, extent, 1, &dispatch);
    if (rope->has_norm && dispatch.grid[0] > 1) {
        return false;
    }
    dispatch.kernel.constants[NORM_THREADS_CONSTANT] =
        rope->has_norm ? 1U << arguments.shape.row_threads_log2 : 0;
    builder_emit(builder, &dispatch);
    return true;
}

bool lower_rope(struct builder *builder, struct node *node) {
    struct rope rope;
    return read_rope(builder, node, &rope) && emit(builder, &rope, view_of(node->result), NULL);
}

static bool is_gain(const struct value *gain, int64_t head_size) {
    return gain->type == GGML_TYPE_F32 && value_is_vector(gain) && value_is_contiguous(gain) &&
           gain->ne[0] == head_size;
}

// source = RMS_NORM(heads) [* gain], perhaps reshaped.
static bool absorb_norm(struct builder *builder, struct rope *rope) {
    const struct value *source = rope->source;
    struct node *product = match_take(builder, reshaped_producer_of(source, OP_MUL));
    struct node *norm =
        match_take(builder, reshaped_producer_of(product ? node_source(product, 0) : source, OP_RMS_NORM));
    if (!norm) {
        return false;
    }
    const struct value *heads = node_source(norm, 0);
    rope->has_norm = true;
    rope->gain = product ? node_source(product, 1) : NULL;
    rope->arguments.norm_epsilon = node_float(norm, 0);
    if (same_shape(heads, source)) {
        rope->heads = view_of(heads);
    } else if (value_is_contiguous(heads) && heads->ne[0] == source->ne[0]) {
        rope->heads.address = value_address(heads);
    } else {
        return false;
    }
    return norm_can_prescale(rope->arguments.norm_epsilon) && heads->type == GGML_TYPE_F32 &&
           source->type == GGML_TYPE_F32 && (!rope->gain || is_gain(rope->gain, heads->ne[0]));
}

bool fuse_norm_rope(struct builder *builder, struct node *node) {
    struct rope rope;
    return read_rope(builder, node, &rope) && absorb_norm(builder, &rope) &&
           emit(builder, &rope, view_of(node->result), NULL);
}

// ROPE, a VIEW that joins each token's heads into one row, and SET_ROWS.
static bool fuse_store(struct builder *builder, struct node *node, bool with_norm) {
    struct set_rows store;
    if (!set_rows_read(builder, node, &store) || !value_is_contiguous(store.indices)) {
        return false;
    }
    const struct value *cache = node->result, *rows = store.source;
    struct node *view = match_take(builder, producer_of(rows, OP_VIEW));
    struct node *rotation = view ? match_take(builder, producer_of(node_source(view, 0), OP_ROPE)) : NULL;
    struct rope rope;
    if (!rotation || view_node_offset(view) != 0 || !read_rope(builder, rotation, &rope) ||
        (with_norm && !absorb_norm(builder, &rope))) {
        return false;
    }
    const struct value *heads = rotation->result;
    if (heads->type != GGML_TYPE_F32 || !value_is_contiguous(heads) || !value_is_contiguous(rows) ||
        !value_is_matrix(rows) || heads->ne[3] != 1 || rows->ne[0] != heads->ne[0] * heads->ne[1] ||
        rows->ne[1] != heads->ne[2]) {
        return false;
    }
    const struct view target = {cache->type,
                                value_address(cache),
                                {heads->ne[0], heads->ne[1], cache->ne[1], 1},
                                {cache->nb[0], heads->ne[0] * cache->nb[0], cache->nb[1], 0}};
    fusion_allow_overlap(builder, store.target);
    return emit(builder, &rope, target, store.indices);
}

bool fuse_rope_store(struct builder *builder, struct node *node) {
    return fuse_store(builder, node, false);
}

bool fuse_norm_rope_store(struct builder *builder, struct node *node) {
    return fuse_store(builder, node, true);
}

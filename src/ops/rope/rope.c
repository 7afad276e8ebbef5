// ROPE and ROPE_BACK. ROPE fuses with an RMS norm of each head before it, and with a SCALE and a write to the
// KV cache after it.
#include "ops/rope/rope.h"

#include <math.h>

#include "kernel/element.h"
#include "kernel/match.h"
#include "kernel/rms_norm.h"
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

struct rope {
    const struct value *source, *positions, *factors;
    struct rms_norm norm; // that computes the source
    bool has_norm, has_scale;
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
    read_angles(node, &rope->arguments);
    const int64_t per_token = rope->position_rule == ROPE_ONE_POSITION ? 1 : GGML_MROPE_SECTIONS;
    return require_list(builder, rope->positions, GGML_TYPE_I32, per_token * node->result->ne[2],
                        "the positions") &&
           (!rope->factors || require_list(builder, rope->factors, GGML_TYPE_F32, rope->arguments.pairs,
                                           "the frequency factors"));
}

// A thread takes one pair of each of a few heads.
static walk walk_pairs(const struct builder *builder, const struct value *heads, struct dispatch *dispatch) {
    const uint64_t extent[4] = {heads->ne[0] / 2, divide_up(heads->ne[1], ROPE_HEADS_PER_THREAD),
                                heads->ne[2], heads->ne[3]};
    return walk_elements(builder, extent, 1, dispatch);
}

// With `target_rows`, dimension 2 of `result` is the cache's rows.
static void emit(struct builder *builder, const struct rope *rope, struct view result,
                 const struct value *target_rows) {
    const struct view source = view_of(rope->has_norm ? &rope->norm.source : rope->source);
    const uint64_t source_bytes = ggml_type_size(source.type), result_bytes = ggml_type_size(result.type);
    const bool one_access = rope->pairs_are_neighbours && view_rows_aligned(&source, 2 * source_bytes) &&
                            view_rows_aligned(&result, 2 * result_bytes);
    rope_arguments arguments = rope->arguments;
    arguments.result = bind_view(builder, ACCESS_WRITE, &result);
    arguments.source =
        target_rows ? bind_view(builder, ACCESS_READ, &source) : bind_elementwise(builder, &source, &result);
    arguments.positions = bind_value(builder, ACCESS_READ, rope->positions);
    arguments.factors = bind_value(builder, ACCESS_READ, rope->factors);
    arguments.target_rows = bind_value(builder, ACCESS_READ, target_rows);
    arguments.gain = bind_value(builder, ACCESS_READ, rope->norm.gain);
    arguments.norm_epsilon = rope->norm.epsilon;
    arguments.index_report = builder_index_report(builder);
    arguments.target_row_count = result.extent[2];
    arguments.heads = source.extent[1];
    struct dispatch dispatch = {
        .kernel = {&shader_rope,
                   .constants = {[ROPE_SOURCE_TYPE_CONSTANT] = source.type,
                                 [ROPE_RESULT_TYPE_CONSTANT] = result.type,
                                 [ROPE_POSITIONS_CONSTANT] = rope->position_rule,
                                 [ROPE_PAIRS_ARE_NEIGHBOURS_CONSTANT] = rope->pairs_are_neighbours,
                                 [ROPE_PAIR_IS_ONE_ACCESS_CONSTANT] = one_access,
                                 [ROPE_TARGET_ROW_BYTES_CONSTANT] =
                                     target_rows ? ggml_type_size(target_rows->type) : 0,
                                 [ROPE_SCALED_CONSTANT] = rope->has_scale}},
        WITH_ARGUMENTS(arguments),
        .bytes = view_elements(&source) * (source_bytes + result_bytes)};
    arguments.shape = walk_pairs(builder, rope->source, &dispatch);
    dispatch.kernel.constants[ROPE_NORM_THREADS_CONSTANT] =
        rope->has_norm ? 1U << arguments.shape.row_threads_log2 : 0;
    builder_emit(builder, &dispatch);
}

bool lower_rope(struct builder *builder, struct node *node) {
    struct rope rope;
    if (!read_rope(builder, node, &rope)) {
        return false;
    }
    emit(builder, &rope, view_of(node->result), NULL);
    return true;
}

// Reads the chain [RMS norm,] ROPE [, SCALE] that ends in `last`, and takes the nodes before that one.
static bool take_chain(struct builder *builder, struct node *last, struct rope *rope) {
    const bool has_scale = last->op == OP_SCALE;
    struct node *rotation =
        has_scale ? match_take(builder, producer_of(node_source(last, 0), OP_ROPE)) : last;
    if (!rotation || !read_rope(builder, rotation, rope)) {
        return false;
    }
    // A norm sums along a head, so one workgroup must cover it.
    struct dispatch dispatch = {0};
    walk_pairs(builder, rope->source, &dispatch);
    rope->has_norm = dispatch.grid[0] == 1 && rms_norm_take(builder, rope->source, &rope->norm);
    rope->has_scale = has_scale;
    rope->arguments.scale = has_scale ? node_float(last, 0) : 1;
    return !has_scale || (node_float(last, 1) == 0 && rotation->result->type == GGML_TYPE_F32);
}

// store = SET_ROWS(cache, the chain's result with each token's heads joined into one row, indices).
static bool fuse_store(struct builder *builder, struct node *store) {
    const struct value *cache = store->result, *rows = node_source(store, 0),
                       *indices = node_source(store, 1);
    node_source(store, 2); // the cache, of which the result is a view
    struct node *scale = reshaped_producer_of(rows, OP_SCALE);
    struct node *last = match_take(builder, scale ? scale : reshaped_producer_of(rows, OP_ROPE));
    struct rope rope;
    if (!last || !take_chain(builder, last, &rope)) {
        return false;
    }
    const struct value *heads = last->result;
    if (!element_is_float(cache->type) ||
        (indices->type != GGML_TYPE_I32 && indices->type != GGML_TYPE_I64) || !value_is_contiguous(indices) ||
        heads->type != GGML_TYPE_F32 || !value_is_matrix(rows) || heads->ne[3] != 1 ||
        rows->ne[0] != heads->ne[0] * heads->ne[1] || rows->ne[1] != heads->ne[2]) {
        return false;
    }
    const struct view target = {cache->type,
                                value_address(cache),
                                {heads->ne[0], heads->ne[1], cache->ne[1], 1},
                                {cache->nb[0], heads->ne[0] * cache->nb[0], cache->nb[1], 0}};
    emit(builder, &rope, target, indices);
    return true;
}

// The root is the last node of [RMS norm,] ROPE [, SCALE] [, SET_ROWS].
bool fuse_rope(struct builder *builder, struct node *root) {
    if (root->op == OP_SET_ROWS) {
        return fuse_store(builder, root);
    }
    struct rope rope;
    if (!take_chain(builder, root, &rope)) {
        return false;
    }
    emit(builder, &rope, view_of(root->result), NULL);
    return true;
}

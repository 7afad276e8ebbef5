#include "kernel/rotation.h"

#include <math.h>

#include "kernel/match.h"
#include "kernel/yarn.h"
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
};

// A thread multiplies its way down to its pair's frequency.
#define MOST_PAIRS 32768
#define TABLE_THREADS 64

static bool read_mode(struct builder *builder, struct node *node, struct rotation *rotation) {
    const int32_t mode = node_word(node, WORD_MODE);
    rotation->pairs_are_neighbours = mode == GGML_ROPE_TYPE_NORMAL;
    switch (mode) {
    case GGML_ROPE_TYPE_NORMAL:
    case GGML_ROPE_TYPE_NEOX: rotation->position_rule = ROPE_ONE_POSITION; return true;
    case GGML_ROPE_TYPE_MROPE: rotation->position_rule = ROPE_SECTIONS; break;
    case GGML_ROPE_TYPE_VISION: rotation->position_rule = ROPE_SECTIONS_RESTARTING; break;
    case GGML_ROPE_TYPE_IMROPE: rotation->position_rule = ROPE_SECTIONS_INTERLEAVED; break;
    default: return builder_decline_mode(builder, "mode", mode);
    }
    uint64_t total = 0;
    for (int i = 0; i < GGML_MROPE_SECTIONS; i++) {
        rotation->arguments.sections[i] = node_word(node, WORD_SECTIONS + i);
        total += rotation->arguments.sections[i];
    }
    if (total == 0 || total > (uint64_t)node->result->ne[0]) {
        return builder_decline(builder, "the sections are empty or longer than a head");
    }
    rotation->arguments.section_total = divisor_of(total);
    return true;
}

static bool read_span(struct builder *builder, struct node *node, struct rotation *rotation) {
    const int64_t head_size = node->result->ne[0], offset = node_word(node, ROTATION_OFFSET_WORD);
    const int64_t dimensions = node_word(node, WORD_DIMENSIONS);
    // The vision mode counts pairs, and rotates the whole head.
    const bool is_vision = rotation->position_rule == ROPE_SECTIONS_RESTARTING;
    const int64_t span = is_vision ? 2 * dimensions : dimensions;
    if (span < 0 || offset < 0 || (span | offset | head_size) % 2 != 0 || offset + span > head_size ||
        span / 2 > MOST_PAIRS || (is_vision && span != head_size)) {
        return builder_decline(builder, "cannot rotate %lld elements from %lld in a head of %lld",
                               (long long)span, (long long)offset, (long long)head_size);
    }
    rotation->arguments.pairs = span / 2;
    rotation->arguments.offset = offset;
    return true;
}

static void read_angles(struct node *node, rotation_arguments *arguments) {
    const int32_t dimensions = node_word(node, WORD_DIMENSIONS);
    const float base = node_float(node, WORD_BASE);
    float magnitude = node_float(node, WORD_MAGNITUDE), ramp[2];
    yarn_ramp(dimensions, node_word(node, WORD_TRAINED_CONTEXT), base, node_float(node, WORD_BETA_FAST),
              node_float(node, WORD_BETA_SLOW), ramp);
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

bool rotation_read(struct builder *builder, struct node *node, struct rotation *rotation) {
    *rotation = (struct rotation){.positions = node_source(node, 1),
                                  .factors = node_source(node, 2),
                                  .arguments.tokens = (u32)node->result->ne[2]};
    if (!read_mode(builder, node, rotation) || !read_span(builder, node, rotation)) {
        return false;
    }
    read_angles(node, &rotation->arguments);
    const int64_t per_token = rotation->position_rule == ROPE_ONE_POSITION ? 1 : GGML_MROPE_SECTIONS;
    return require_list(builder, rotation->positions, GGML_TYPE_I32, per_token * node->result->ne[2],
                        "the positions") &&
           (!rotation->factors || require_list(builder, rotation->factors, GGML_TYPE_F32,
                                               rotation->arguments.pairs, "the frequency factors"));
}

bool rotations_are_equal(const struct rotation *a, const struct rotation *b) {
    return same_value(a->positions, b->positions) &&
           (a->factors ? same_value(a->factors, b->factors) : !b->factors) &&
           a->position_rule == b->position_rule && a->pairs_are_neighbours == b->pairs_are_neighbours &&
           memcmp((const char *)&a->arguments, (const char *)&b->arguments, sizeof a->arguments) == 0;
}

rotation_arguments rotation_bind(struct builder *builder, const struct rotation *rotation) {
    rotation_arguments arguments = rotation->arguments;
    arguments.positions = bind_value(builder, ACCESS_READ, rotation->positions);
    arguments.factors = bind_value(builder, ACCESS_READ, rotation->factors);
    return arguments;
}

struct range rotation_emit_table(struct builder *builder, const struct rotation *rotation) {
    const uint32_t pairs = rotation->arguments.pairs, tokens = rotation->arguments.tokens;
    const uint32_t threads = builder_threads(builder, TABLE_THREADS);
    const struct range table = builder_temporary(builder, 2 * sizeof(float) * pairs * tokens);
    const rotation_table_arguments arguments = {rotation_bind(builder, rotation),
                                                bind_range(builder, ACCESS_WRITE, table)};
    builder_emit(builder,
                 &(struct dispatch){.kernel = {&shader_rotation_table,
                                               threads,
                                               {[ROTATION_POSITIONS_CONSTANT] = rotation->position_rule}},
                                    .grid = {(uint32_t)divide_up(pairs, threads), tokens},
                                    WITH_ARGUMENTS(arguments)});
    return table;
}

bool rotated_heads_take(struct builder *builder, struct node *last, bool may_take_norm,
                        struct rotated_heads *heads) {
    const bool has_scale = last->op == OP_SCALE;
    struct node *node = has_scale ? match_take(builder, producer_of(node_source(last, 0), OP_ROPE)) : last;
    if (!node) {
        return false;
    }
    const struct value *source = node_source(node, 0);
    *heads = (struct rotated_heads){
        .norm.source = *source, .has_scale = has_scale, .scale = has_scale ? node_float(last, 0) : 1};
    heads->has_norm = may_take_norm && rms_norm_take(builder, source, &heads->norm);
    return source->type == node->result->type && rotation_read(builder, node, &heads->rotation) &&
           (!has_scale || (node_float(last, 1) == 0 && source->type == GGML_TYPE_F32));
}

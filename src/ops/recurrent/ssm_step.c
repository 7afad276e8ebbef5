// The fusion rule of a Mamba-2 layer's few tokens. It is rooted at the ADD or at the GLU of
//   y = SSM_SCAN(cache, x, [CONT of] steps + biases, A, B, C, rows);  CPY(y's snapshots, cache)
//   [SWIGLU([CONT of] gates, ] y's outputs + x * D [)]
// The convolution behind x, B and C is an optional part.
#include "ops/recurrent/ssm_step.h"

#include "kernel/activation.h"
#include "kernel/convolution.h"
#include "kernel/match.h"
#include "kernel/snapshots.h"
#include "kernel/state_rows.h"
#include "ops/table.h"
#include "shaders.h"

#define THREADS 128
#define MOST_LANE_VEC4S 4

_Static_assert(SSM_STEP_MOST_TOKENS == MAX_FIXED_TOKENS, "a token has the same bits in every small batch");

struct ssm_step {
    const struct value *values, *gates, *keys, *queries, *steps;
    const struct value *biases, *rates, *skips, *result;
    struct value snapshots;
    struct state_rows states;
    struct convolution convolution; // that the kernel recomputes
};

// The stride from token to token of an operand whose tokens are dimension `dim`, or 0 unless it is
// `ssm_tokens`.
static uint64_t token_stride(const struct value *value, int dim) {
    struct value token = *value;
    token.ne[dim] = token.ne[dim + 1] = 1;
    const uint64_t stride = value->ne[dim] > 1       ? value->nb[dim]
                            : value->ne[dim + 1] > 1 ? value->nb[dim + 1]
                                                     : value_bytes(&token);
    const bool is_even = value->ne[dim + 1] == 1 || value->nb[dim + 1] == stride * (uint64_t)value->ne[dim];
    return value->type == GGML_TYPE_F32 && value_is_contiguous(&token) && is_even ? stride : 0;
}

// Looks through a CONT that keeps the shape.
static const struct value *take_source_of_copy(struct builder *builder, const struct value *value) {
    struct node *copy = producer_of(value, OP_CONT);
    if (!copy || !same_shape(copy->sources[0], value) || !match_take(builder, copy)) {
        return value;
    }
    return node_source(copy, 0);
}

static bool take_scan(struct builder *builder, const struct value *outputs, struct ssm_step *step) {
    struct node *scan = match_take(builder, viewed_producer_of(outputs, OP_SSM_SCAN));
    struct node *biased = scan ? match_take(builder, producer_of(node_source(scan, 2), OP_ADD)) : NULL;
    if (!biased || !same_value(node_source(scan, 1), step->values)) {
        return false;
    }
    const struct value *cache = node_source(scan, 0), *values = step->values;
    const int64_t snapshots[3] = {cache->ne[0] * cache->ne[1] * cache->ne[2], values->ne[3],
                                  (int64_t)min_u64((uint32_t)node_word(scan, 0), values->ne[2])};
    step->steps = take_source_of_copy(builder, node_source(biased, 0));
    step->biases = node_source(biased, 1);
    step->rates = node_source(scan, 3);
    step->keys = node_source(scan, 4);
    step->queries = node_source(scan, 5);
    step->states = (struct state_rows){cache, node_source(scan, 6), &step->snapshots};
    return snapshots_take_copy(builder, scan, value_bytes(outputs), snapshots, &step->snapshots) &&
           value_is_contiguous(outputs) && outputs->offset == scan->result->offset &&
           same_shape(outputs, values) && value_is_vector(step->biases);
}

static bool take_skip(struct builder *builder, struct node *add, struct ssm_step *step) {
    struct node *mul = add ? match_take(builder, producer_of(node_source(add, 1), OP_MUL)) : NULL;
    if (!mul) {
        return false;
    }
    step->values = node_source(mul, 0);
    step->skips = node_source(mul, 1);
    return step->skips->ne[1] == step->values->ne[1] && take_scan(builder, node_source(add, 0), step);
}

static bool kernel_fits(const struct ssm_step *step, uint64_t lanes, uint64_t lane_vec4s) {
    const struct value *values = step->values, *cache = step->states.cache, *rows = step->states.rows,
                       *snapshots = step->states.snapshots;
    const int64_t heads = values->ne[1];
    return values->ne[2] <= SSM_STEP_MOST_TOKENS && lane_vec4s <= MOST_LANE_VEC4S &&
           (uint64_t)cache->ne[0] == 4 * lanes * lane_vec4s && snapshots->ne[0] < (1 << 29) &&
           value_is_f32_array(step->biases, heads) && value_is_f32_array(step->rates, heads) &&
           value_is_f32_array(step->skips, heads) && token_stride(values, 2) &&
           token_stride(step->steps, 1) && token_stride(step->keys, 2) && token_stride(step->queries, 2) &&
           (!step->gates || token_stride(step->gates, 2)) && heads % step->keys->ne[1] == 0 &&
           value_rows_aligned(step->keys, 16) && value_rows_aligned(step->queries, 16) &&
           cache->type == GGML_TYPE_F32 && value_is_contiguous(cache) && value_rows_aligned(cache, 16) &&
           value_rows_aligned(snapshots, 16) && rows->type == GGML_TYPE_I32 && value_is_contiguous(rows) &&
           step->result->type == GGML_TYPE_F32 && value_is_contiguous(step->result) &&
           state_rows_allow(&step->states);
}

static ssm_tokens bind_tokens(struct builder *builder, const struct value *value, int dim) {
    return (ssm_tokens){bind_value(builder, ACCESS_READ, value), value ? token_stride(value, dim) : 0};
}

// x, B or C.
static ssm_tokens bind_convolved(struct builder *builder, const struct ssm_step *step,
                                 const struct value *value) {
    const struct convolution *convolution = &step->convolution;
    return convolution->result ? (ssm_tokens){convolution_sample_address(convolution, value),
                                              convolution_token_stride(convolution)}
                               : bind_tokens(builder, value, 2);
}

// The kernel takes B and C in vec4s, and stages them for all its tokens.
static bool recompute_convolution(struct builder *builder, const struct ssm_step *step,
                                  struct convolution *convolution) {
    const uint64_t shared_bytes =
        sizeof(float) * SSM_STEP_MOST_TOKENS * (2 * (uint64_t)step->keys->ne[0] + THREADS);
    if (!convolution_recompute(builder, step->values, convolution)) {
        return false;
    }
    const uint64_t places = value_address(convolution->result) | value_address(convolution->fresh) |
                            value_address(convolution->history) | convolution_token_stride(convolution);
    return convolution->biases && convolution_covers(convolution, step->values) &&
           convolution_covers(convolution, step->keys) && convolution_covers(convolution, step->queries) &&
           shared_bytes <= builder_caps(builder)->limits.shared_bytes && convolution->fresh->ne[1] % 4 == 0 &&
           places % 16 == 0;
}

static void emit(struct builder *builder, const struct ssm_step *step, uint32_t lanes, uint32_t lane_vec4s) {
    const struct value *snapshots = step->states.snapshots;
    const struct convolution *convolution = &step->convolution;
    const int64_t *ne = step->values->ne;
    const struct range rows = state_rows_emit(builder, &step->states);
    const ssm_step_arguments arguments = {
        .values = bind_convolved(builder, step, step->values),
        .gates = bind_tokens(builder, step->gates, 2),
        .keys = bind_convolved(builder, step, step->keys),
        .queries = bind_convolved(builder, step, step->queries),
        .steps = bind_tokens(builder, step->steps, 1),
        .biases = bind_value(builder, ACCESS_READ, step->biases),
        .rates = bind_value(builder, ACCESS_READ, step->rates),
        .skips = bind_value(builder, ACCESS_READ, step->skips),
        .states = bind_value(builder, ACCESS_READ_OVERWRITTEN, step->states.cache),
        .rows = bind_range(builder, ACCESS_READ, rows),
        .snapshots = bind_value(builder, ACCESS_WRITE, snapshots),
        .snapshot_stride = snapshots->nb[1],
        .slot_stride = snapshots->nb[2],
        .result = bind_value(builder, ACCESS_WRITE, step->result),
        .samples = bind_value(builder, ACCESS_READ, convolution->fresh),
        .history = bind_value(builder, ACCESS_READ, convolution->history),
        .filters = bind_value(builder, ACCESS_READ, convolution->filters),
        .sample_biases = bind_value(builder, ACCESS_READ, convolution->biases),
        .sample_channels = convolution->result ? (u32)convolution->fresh->ne[1] : 0,
        .channels = (u32)ne[0],
        .heads = (u32)ne[1],
        .group_heads = (u32)(ne[1] / step->keys->ne[1]),
        .tokens = (u32)ne[2],
        .slots = (u32)snapshots->ne[2],
        .state_count = (u32)step->states.cache->ne[3]};
    const uint32_t threads = builder_threads(builder, THREADS);
    const uint64_t state_floats = (uint64_t)snapshots->ne[0] * (uint64_t)ne[3];
    builder_emit(builder,
                 &(struct dispatch){.kernel = {&shader_ssm_step,
                                               threads,
                                               {[SSM_STEP_LANES_CONSTANT] = lanes,
                                                [SSM_STEP_VEC4S_CONSTANT] = lane_vec4s,
                                                [SSM_STEP_GATED_CONSTANT] = step->gates != NULL,
                                                [SSM_STEP_CONVOLVES_CONSTANT] = convolution->result != NULL}},
                                    .grid = {(uint32_t)divide_up(arguments.channels, threads / lanes),
                                             arguments.heads, (uint32_t)ne[3]},
                                    WITH_ARGUMENTS(arguments),
                                    .bytes = sizeof(float) * state_floats * (1 + arguments.slots),
                                    .flops = 8 * state_floats * arguments.tokens});
}

bool fuse_ssm_step(struct builder *builder, struct node *root) {
    struct ssm_step step = {.result = root->result};
    struct node *add = root;
    if (root->op == OP_GLU) {
        add = match_take(builder, producer_of(node_source(root, 1), OP_ADD));
        if (!add || glu_read(root).variant != GLU_SWIGLU) {
            return false;
        }
        step.gates = take_source_of_copy(builder, node_source(root, 0));
    }
    if (!take_skip(builder, add, &step)) {
        return false;
    }
    const uint64_t vec4s = divide_up((uint64_t)step.states.cache->ne[0], 4);
    const uint64_t lanes = min_u64(power_of_two_at_least(divide_up(vec4s, MOST_LANE_VEC4S)),
                                   builder_caps(builder)->limits.subgroup_size);
    if (!kernel_fits(&step, lanes, vec4s / lanes)) {
        return false;
    }
    const struct mark mark = match_mark(builder);
    if (!match_commit(builder, &mark, recompute_convolution(builder, &step, &step.convolution))) {
        step.convolution = (struct convolution){0};
    }
    emit(builder, &step, (uint32_t)lanes, (uint32_t)(vec4s / lanes));
    return true;
}

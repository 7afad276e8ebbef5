// SSM_SCAN, GATED_LINEAR_ATTN, RWKV_WKV6 and RWKV_WKV7.
#include "ops/recurrent/recurrent.h"

#include "kernel/view.h"
#include "ops/table.h"
#include "shaders.h"

#define THREADS 128
#define LEAST_LANES 4
#define MOST_LANE_VEC4S 16
// Where a thread has at most this many registers, a channel's state is spread over twice as many lanes, and
// ssm_chunks.comp would spill.
#define FEW_REGISTERS 128
// Of each channel, for a thread of ssm_chunks.comp.
#define CHUNKS_VEC4S 2
// Bounds the time of one workgroup.
#define PIECE_TOKENS 1024

struct recurrence {
    uint32_t rule, snapshots;
    float scale;
    const struct value *result, *operands[3];
    struct view keys, queries, values, states; // as recurrent_arguments has them
};

static bool is_wide(const struct recurrence *recurrence) {
    const bool is_ssm = recurrence->rule == RULE_SSM || recurrence->rule == RULE_SSM_VECTOR;
    const struct view vectors[] = {recurrence->keys, recurrence->queries, recurrence->states};
    const bool is_transposed = recurrence->rule == RULE_GATED_LINEAR || recurrence->rule == RULE_WKV6;
    uint64_t offsets = value_address(recurrence->result) | view_elements(&recurrence->values) * sizeof(float);
    for (int i = 0; i < 3; i++) {
        const bool holds_vectors = !is_ssm || (i == 1 && recurrence->rule == RULE_SSM_VECTOR);
        offsets |= holds_vectors ? value_address(recurrence->operands[i]) : 0;
    }
    return offsets % 16 == 0 && recurrence->keys.extent[0] % 4 == 0 &&
           views_width(vectors, is_transposed ? 2 : 3) == 4;
}

// A piece after the first reads its state from the result.
static void bind_operands(struct builder *builder, const struct recurrence *recurrence,
                          recurrent_arguments *arguments) {
    const bool resumes = arguments->first_token > 0;
    arguments->keys = bind_view(builder, ACCESS_READ, &recurrence->keys);
    arguments->queries = bind_view(builder, ACCESS_READ, &recurrence->queries);
    arguments->values = bind_view(builder, ACCESS_READ, &recurrence->values);
    arguments->states =
        resumes ? view_strided(&recurrence->states) : bind_view(builder, ACCESS_READ, &recurrence->states);
    arguments->result = bind_value(builder, resumes ? ACCESS_READ_WRITE : ACCESS_WRITE, recurrence->result);
    for (int i = 0; i < 3; i++) {
        arguments->operands[i] = bind_value(builder, ACCESS_READ, recurrence->operands[i]);
    }
}

// Gives a prompt's dispatch the kernel and the grid of ssm_chunks.comp, where that applies.
static void prefer_chunks(const struct builder *builder, const struct recurrence *recurrence,
                          struct dispatch *dispatch) {
    const uint64_t *extent = recurrence->values.extent, size = recurrence->keys.extent[0];
    const uint64_t lanes = max_u64(size / 4 / CHUNKS_VEC4S, SSM_CHUNK_TOKENS), vec4s = size / 4 / lanes;
    if (recurrence->rule != RULE_SSM || extent[2] <= MAX_FIXED_TOKENS || size != 4 * lanes * vec4s ||
        !is_wide(recurrence) || views_width(&recurrence->values, 1) != 4) {
        return;
    }
    const struct gpu_limits *limits = &builder_caps(builder)->limits;
    for (uint64_t teams = THREADS / lanes; teams > 0 && teams * lanes % limits->subgroup_size == 0;
         teams /= 2) {
        if (extent[0] % (4 * teams) == 0 && SSM_CHUNK_BYTES(size, teams, lanes) <= limits->shared_bytes) {
            dispatch->kernel =
                (struct gpu_kernel){&shader_ssm_chunks,
                                    teams * lanes,
                                    {[RECURRENT_LANES_CONSTANT] = lanes, [RECURRENT_VEC4S_CONSTANT] = vec4s}};
            dispatch->grid[0] = extent[0] / (4 * teams);
            dispatch->grid[1] = extent[1];
            dispatch->grid[2] = extent[3];
            return;
        }
    }
}

static bool emit(struct builder *builder, const struct recurrence *recurrence, uint32_t wanted_lane_vec4s) {
    const uint64_t *extent = recurrence->values.extent, size = recurrence->keys.extent[0];
    const uint64_t channels = extent[0] * extent[1], tokens = extent[2], sequences = extent[3];
    const uint64_t vec4s = divide_up(size, 4), subgroup_size = builder_caps(builder)->limits.subgroup_size;
    const uint32_t threads = builder_threads(builder, THREADS);
    const bool has_few_registers =
        gpu_kernel_registers(builder_caps(builder), &(struct gpu_kernel){.threads = threads}) <=
        FEW_REGISTERS;
    if (has_few_registers) {
        wanted_lane_vec4s /= 2;
    }
    const uint32_t lanes = min_u64(
        max_u64(power_of_two_at_least(divide_up(vec4s, wanted_lane_vec4s)), LEAST_LANES), subgroup_size);
    if (size == 0 || vec4s > (uint64_t)lanes * MOST_LANE_VEC4S || channels * size > INT32_MAX) {
        return builder_decline(builder, "a channel's state is empty or has more than %u elements",
                               lanes * MOST_LANE_VEC4S * 4);
    }
    if (tokens == 0 || !value_is_contiguous(recurrence->result) ||
        (uint64_t)value_elements(recurrence->result) !=
            channels * sequences * (tokens + recurrence->snapshots * size)) {
        return builder_decline(builder, "the result is not the packed outputs and states of some tokens");
    }
    recurrent_arguments arguments = {.size = size,
                                     .channels = extent[0],
                                     .heads = extent[1],
                                     .group_heads = extent[1] / recurrence->keys.extent[1],
                                     .tokens = tokens,
                                     .sequences = sequences,
                                     .snapshots = recurrence->snapshots,
                                     .state_count = recurrence->states.extent[3],
                                     .scale = recurrence->scale};
    struct dispatch dispatch = {.kernel = {&shader_recurrent,
                                           threads,
                                           {[RECURRENT_RULE_CONSTANT] = recurrence->rule,
                                            [RECURRENT_LANES_CONSTANT] = lanes,
                                            [RECURRENT_VEC4S_CONSTANT] = divide_up(vec4s, lanes),
                                            [RECURRENT_WIDE_CONSTANT] = is_wide(recurrence)}},
                                .grid = {divide_up(channels, threads / lanes), sequences},
                                WITH_ARGUMENTS(arguments)};
    if (!has_few_registers) {
        prefer_chunks(builder, recurrence, &dispatch);
    }
    for (; arguments.first_token < tokens; arguments.first_token = arguments.end_token) {
        arguments.end_token = min_u64(arguments.first_token + builder_scaled(builder, PIECE_TOKENS), tokens);
        const uint64_t outputs = channels * sequences * (arguments.end_token - arguments.first_token);
        dispatch.bytes = 2 * sizeof(float) * (outputs + channels * sequences * size);
        dispatch.flops = 8 * outputs * size;
        bind_operands(builder, recurrence, &arguments);
        builder_emit(builder, &dispatch);
    }
    return true;
}

static bool require_packed(struct builder *builder, const struct value *value, enum ggml_type type,
                           int64_t elements, const char *role) {
    return builder_require_type(builder, value, type, role) &&
           ((value_is_contiguous(value) && value_elements(value) == elements) ||
            builder_decline(builder, "%s is not %lld packed elements", role, (long long)elements));
}

bool lower_ssm_scan(struct builder *builder, struct node *node) {
    const struct value *states = node_source(node, 0), *values = node_source(node, 1),
                       *steps = node_source(node, 2), *rates = node_source(node, 3),
                       *keys = node_source(node, 4), *queries = node_source(node, 5),
                       *rows = node_source(node, 6);
    const int32_t snapshots = node_word(node, 0);
    if (!builder_require_type(builder, node->result, GGML_TYPE_F32, "the result") ||
        !builder_require_type(builder, states, GGML_TYPE_F32, "the state") ||
        !builder_require_type(builder, values, GGML_TYPE_F32, "x") ||
        !builder_require_type(builder, keys, GGML_TYPE_F32, "B") ||
        !builder_require_type(builder, queries, GGML_TYPE_F32, "C") ||
        !require_packed(builder, steps, GGML_TYPE_F32, value_rows(values), "dt") ||
        !require_packed(builder, rates, GGML_TYPE_F32, values->ne[1] * (rates->ne[0] == 1 ? 1 : keys->ne[0]),
                        "A") ||
        !require_packed(builder, rows, GGML_TYPE_I32, values->ne[3], "the list of state rows")) {
        return false;
    }
    if (snapshots < 1 || value_is_empty(states) || value_is_empty(keys) || values->ne[1] % keys->ne[1] != 0) {
        return builder_decline(builder, "there is no snapshot, state or token, or the groups are unequal");
    }
    const struct recurrence recurrence = {.rule = rates->ne[0] == 1 ? RULE_SSM : RULE_SSM_VECTOR,
                                          .snapshots = snapshots,
                                          .scale = 1,
                                          .result = node->result,
                                          .operands = {steps, rates, rows},
                                          .keys = view_of(keys),
                                          .queries = view_of(queries),
                                          .values = view_of(values),
                                          .states = view_of(states)};
    return emit(builder, &recurrence, 4);
}

// The source slot of each role; 0 for an operand that the rule does not have.
struct slots {
    int keys, values, queries, state, operands[3];
};

// The ops whose sources are all packed, with square states and the sequences' tokens one after another.
static bool lower_square(struct builder *builder, struct node *node, uint32_t rule, struct slots slots,
                         float scale) {
    const struct value *keys = node_source(node, slots.keys), *state = node_source(node, slots.state);
    const int64_t size = keys->ne[0], heads = keys->ne[1], sequences = state->ne[1];
    const int64_t elements = size * heads * keys->ne[2];
    for (int slot = 0; slot < slots.state; slot++) {
        const bool is_bonus = rule == RULE_WKV6 && slot == slots.operands[1];
        if (!require_packed(builder, node_source(node, slot), GGML_TYPE_F32,
                            is_bonus ? size * heads : elements, "an operand")) {
            return false;
        }
    }
    if (!require_packed(builder, state, GGML_TYPE_F32, size * size * heads * sequences, "the state") ||
        !builder_require_type(builder, node->result, GGML_TYPE_F32, "the result")) {
        return false;
    }
    if (sequences == 0 || keys->ne[2] % sequences != 0) {
        return builder_decline(builder, "the sequences do not have the same number of tokens");
    }
    const uint64_t extent[4] = {size, heads, keys->ne[2] / sequences, sequences};
    struct recurrence recurrence = {
        .rule = rule,
        .snapshots = 1,
        .scale = scale,
        .result = node->result,
        .keys = view_packed(GGML_TYPE_F32, value_address(keys), extent),
        .queries = view_packed(GGML_TYPE_F32, value_address(node_source(node, slots.queries)), extent),
        .values = view_packed(GGML_TYPE_F32, value_address(node_source(node, slots.values)), extent),
        .states =
            view_packed(GGML_TYPE_F32, value_address(state), (uint64_t[]){size, size, heads, sequences})};
    for (int i = 0; i < 3 && slots.operands[i]; i++) {
        recurrence.operands[i] = node_source(node, slots.operands[i]);
    }
    if (rule != RULE_WKV7) {
        recurrence.states.stride[0] = recurrence.states.stride[1];
        recurrence.states.stride[1] = sizeof(float);
    }
    return emit(builder, &recurrence, 2); // a token brings more vectors than in an SSM
}

bool lower_gated_linear_attention(struct builder *builder, struct node *node) {
    const struct slots slots = {.keys = 0, .values = 1, .queries = 2, .operands = {3}, .state = 4};
    return lower_square(builder, node, RULE_GATED_LINEAR, slots, node_float(node, 0));
}

bool lower_wkv6(struct builder *builder, struct node *node) {
    const struct slots slots = {.keys = 0, .values = 1, .queries = 2, .operands = {4, 3}, .state = 5};
    return lower_square(builder, node, RULE_WKV6, slots, 1);
}

bool lower_wkv7(struct builder *builder, struct node *node) {
    const struct slots slots = {.queries = 0, .keys = 2, .values = 3, .operands = {1, 4, 5}, .state = 6};
    return lower_square(builder, node, RULE_WKV7, slots, 1);
}

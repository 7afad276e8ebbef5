// SSM_SCAN, GATED_LINEAR_ATTN, RWKV_WKV6 and RWKV_WKV7.
#include "ops/recurrent/recurrent.h"

#include "ops/table.h"
#include "ops/view.h"
#include "shaders.h"

#define THREADS 128
#define LEAST_LANES 4
#define MOST_LANE_QUADS 16
// Bounds the time of one workgroup.
#define PIECE_TOKENS 1024

struct recurrence {
    uint32_t rule, snapshots;
    float scale;
    const struct ggml_tensor *result, *operands[3];
    struct view keys, queries, values, states; // as recurrent_arguments has them
};

static bool is_wide(const struct recurrence *recurrence) {
    const bool is_ssm = recurrence->rule == RULE_SSM || recurrence->rule == RULE_SSM_VECTOR;
    const struct view vectors[] = {recurrence->keys, recurrence->queries, recurrence->states};
    const bool is_transposed = recurrence->rule == RULE_GATED_LINEAR || recurrence->rule == RULE_WKV6;
    uint64_t offsets =
        tensor_address(recurrence->result) | view_elements(&recurrence->values) * sizeof(float);
    for (int i = 0; i < 3; i++) {
        const bool holds_vectors = !is_ssm || (i == 1 && recurrence->rule == RULE_SSM_VECTOR);
        offsets |= holds_vectors ? tensor_address(recurrence->operands[i]) : 0;
    }
    return offsets % 16 == 0 && recurrence->keys.extent[0] % 4 == 0 &&
           views_width(vectors, is_transposed ? 2 : 3) == 4;
}

static bool emit(struct planner *planner, const struct recurrence *recurrence, uint32_t wanted_lane_quads) {
    const uint64_t *extent = recurrence->values.extent, size = recurrence->keys.extent[0];
    const uint64_t channels = extent[0] * extent[1], tokens = extent[2], sequences = extent[3];
    const uint64_t quads = divide_up(size, 4), subgroup_size = planner_traits(planner)->limits.subgroup_size;
    const uint32_t lanes = min_u64(
        max_u64(power_of_two_at_least(divide_up(quads, wanted_lane_quads)), LEAST_LANES), subgroup_size);
    if (size == 0 || quads > (uint64_t)lanes * MOST_LANE_QUADS || channels * size > INT32_MAX) {
        return planner_decline(planner, "a channel's state is empty or has more than %u elements",
                               lanes * MOST_LANE_QUADS * 4);
    }
    if (tokens == 0 || !ggml_is_contiguous(recurrence->result) ||
        (uint64_t)ggml_nelements(recurrence->result) !=
            channels * sequences * (tokens + recurrence->snapshots * size)) {
        return planner_decline(planner, "the result is not the packed outputs and states of some tokens");
    }
    recurrent_arguments arguments = {.keys = view_strided(&recurrence->keys),
                                     .queries = view_strided(&recurrence->queries),
                                     .values = view_strided(&recurrence->values),
                                     .states = view_strided(&recurrence->states),
                                     .result = tensor_address(recurrence->result),
                                     .size = size,
                                     .channels = extent[0],
                                     .heads = extent[1],
                                     .group_heads = extent[1] / recurrence->keys.extent[1],
                                     .tokens = tokens,
                                     .sequences = sequences,
                                     .snapshots = recurrence->snapshots,
                                     .state_count = recurrence->states.extent[3],
                                     .scale = recurrence->scale};
    const uint32_t threads = planner_threads(planner, THREADS);
    struct dispatch dispatch = {
        .kernel = {&shader_recurrent,
                   threads,
                   {recurrence->rule, lanes, divide_up(quads, lanes), is_wide(recurrence)}},
        .grid = {divide_up(channels, threads / lanes), sequences},
        WITH_ARGUMENTS(arguments),
        .reads = {view_range(&recurrence->states), view_range(&recurrence->keys),
                  view_range(&recurrence->queries), view_range(&recurrence->values)},
        .writes = {tensor_range(recurrence->result)}};
    for (int i = 0; i < 3; i++) {
        arguments.operands[i] = tensor_address(recurrence->operands[i]);
        dispatch.reads[4 + i] = tensor_range(recurrence->operands[i]);
    }
    for (; arguments.first_token < tokens; arguments.first_token = arguments.end_token) {
        arguments.end_token = min_u64(arguments.first_token + PIECE_TOKENS, tokens);
        const uint64_t outputs = channels * sequences * (arguments.end_token - arguments.first_token);
        dispatch.bytes = 2 * sizeof(float) * (outputs + channels * sequences * size);
        dispatch.flops = 8 * outputs * size;
        planner_emit(planner, &dispatch);
        dispatch.reads[0] = dispatch.writes[0];
    }
    return true;
}

static bool require_packed(struct planner *planner, const struct ggml_tensor *tensor, enum ggml_type type,
                           int64_t elements, const char *role) {
    return planner_require_type(planner, tensor, type, role) &&
           ((ggml_is_contiguous(tensor) && ggml_nelements(tensor) == elements) ||
            planner_decline(planner, "%s is not %lld packed elements", role, (long long)elements));
}

bool plan_ssm_scan(struct planner *planner, struct node *node) {
    const struct ggml_tensor *states = node_source(node, 0), *values = node_source(node, 1),
                             *steps = node_source(node, 2), *rates = node_source(node, 3),
                             *keys = node_source(node, 4), *queries = node_source(node, 5),
                             *rows = node_source(node, 6);
    const int32_t snapshots = node_word(node, 0);
    if (!planner_require_type(planner, node->tensor, GGML_TYPE_F32, "the result") ||
        !planner_require_type(planner, states, GGML_TYPE_F32, "the state") ||
        !planner_require_type(planner, values, GGML_TYPE_F32, "x") ||
        !planner_require_type(planner, keys, GGML_TYPE_F32, "B") ||
        !planner_require_type(planner, queries, GGML_TYPE_F32, "C") ||
        !require_packed(planner, steps, GGML_TYPE_F32, ggml_nrows(values), "dt") ||
        !require_packed(planner, rates, GGML_TYPE_F32, values->ne[1] * (rates->ne[0] == 1 ? 1 : keys->ne[0]),
                        "A") ||
        !require_packed(planner, rows, GGML_TYPE_I32, values->ne[3], "the list of state rows")) {
        return false;
    }
    if (snapshots < 1 || ggml_is_empty(states) || ggml_is_empty(keys) || values->ne[1] % keys->ne[1] != 0) {
        return planner_decline(planner, "there is no snapshot, state or token, or the groups are unequal");
    }
    const struct recurrence recurrence = {.rule = rates->ne[0] == 1 ? RULE_SSM : RULE_SSM_VECTOR,
                                          .snapshots = snapshots,
                                          .scale = 1,
                                          .result = node->tensor,
                                          .operands = {steps, rates, rows},
                                          .keys = view_of(keys),
                                          .queries = view_of(queries),
                                          .values = view_of(values),
                                          .states = view_of(states)};
    return emit(planner, &recurrence, 4);
}

// The source slot of each role; 0 for an operand that the rule does not have.
struct slots {
    int keys, values, queries, state, operands[3];
};

// The ops whose sources are all packed, with square states and the sequences' tokens one after another.
static bool plan_square(struct planner *planner, struct node *node, uint32_t rule, struct slots slots,
                        float scale) {
    const struct ggml_tensor *keys = node_source(node, slots.keys), *state = node_source(node, slots.state);
    const int64_t size = keys->ne[0], heads = keys->ne[1], sequences = state->ne[1];
    const int64_t elements = size * heads * keys->ne[2];
    for (int slot = 0; slot < slots.state; slot++) {
        const bool is_bonus = rule == RULE_WKV6 && slot == slots.operands[1];
        if (!require_packed(planner, node_source(node, slot), GGML_TYPE_F32,
                            is_bonus ? size * heads : elements, "an operand")) {
            return false;
        }
    }
    if (!require_packed(planner, state, GGML_TYPE_F32, size * size * heads * sequences, "the state") ||
        !planner_require_type(planner, node->tensor, GGML_TYPE_F32, "the result")) {
        return false;
    }
    if (sequences == 0 || keys->ne[2] % sequences != 0) {
        return planner_decline(planner, "the sequences do not have the same number of tokens");
    }
    const uint64_t extent[4] = {size, heads, keys->ne[2] / sequences, sequences};
    struct recurrence recurrence = {
        .rule = rule,
        .snapshots = 1,
        .scale = scale,
        .result = node->tensor,
        .keys = view_packed(GGML_TYPE_F32, tensor_address(keys), extent),
        .queries = view_packed(GGML_TYPE_F32, tensor_address(node_source(node, slots.queries)), extent),
        .values = view_packed(GGML_TYPE_F32, tensor_address(node_source(node, slots.values)), extent),
        .states =
            view_packed(GGML_TYPE_F32, tensor_address(state), (uint64_t[]){size, size, heads, sequences})};
    for (int i = 0; i < 3 && slots.operands[i]; i++) {
        recurrence.operands[i] = node_source(node, slots.operands[i]);
    }
    if (rule != RULE_WKV7) {
        recurrence.states.stride[0] = recurrence.states.stride[1];
        recurrence.states.stride[1] = sizeof(float);
    }
    return emit(planner, &recurrence, 2); // a token brings more vectors than in an SSM
}

bool plan_gated_linear_attention(struct planner *planner, struct node *node) {
    const struct slots slots = {.keys = 0, .values = 1, .queries = 2, .operands = {3}, .state = 4};
    return plan_square(planner, node, RULE_GATED_LINEAR, slots, node_float(node, 0));
}

bool plan_wkv6(struct planner *planner, struct node *node) {
    const struct slots slots = {.keys = 0, .values = 1, .queries = 2, .operands = {4, 3}, .state = 5};
    return plan_square(planner, node, RULE_WKV6, slots, 1);
}

bool plan_wkv7(struct planner *planner, struct node *node) {
    const struct slots slots = {.queries = 0, .keys = 2, .values = 3, .operands = {1, 4, 5}, .state = 6};
    return plan_square(planner, node, RULE_WKV7, slots, 1);
}

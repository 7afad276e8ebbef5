// GATED_DELTA_NET: from a node to a problem.
#include "ops/delta/operands.h"

#include "ops/delta/choice.h"
#include "ops/table.h"

// Sources 6 to 8 and word 1 are as the PrismML fork of llama.cpp sets them.
enum { QUERIES, KEYS, VALUES, GATES, BETAS, STATES, ROWS, GATE_BIAS, GATE_SCALE };
enum { SNAPSHOT_COUNT, RAW_GATES };

bool delta_is_packed(const struct ggml_tensor *tensor, int64_t count) {
    return tensor && tensor->type == GGML_TYPE_F32 && ggml_is_contiguous(tensor) &&
           ggml_nelements(tensor) == count;
}

uint64_t delta_output_bytes(const struct delta_operands *operands) {
    return sizeof(float) * (uint64_t)ggml_nelements(operands->values);
}

static int64_t state_floats(const struct ggml_tensor *values) {
    return values->ne[0] * values->ne[0] * values->ne[1];
}

static bool require_packed(struct planner *planner, const struct ggml_tensor *tensor, int64_t count,
                           const char *role) {
    return delta_is_packed(tensor, count) ||
           planner_decline(planner, "%s must be %lld contiguous f32 values", role, (long long)count);
}

static bool has_short_sequences(const struct ggml_tensor *vectors) {
    return ggml_nbytes(vectors) - (vectors->ne[3] - 1) * vectors->nb[3] <= UINT32_MAX;
}

static bool read_vectors(struct planner *planner, struct node *node, struct delta_operands *operands) {
    const struct ggml_tensor *q = operands->queries = node_source(node, QUERIES);
    const struct ggml_tensor *k = operands->keys = node_source(node, KEYS);
    const struct ggml_tensor *v = operands->values = node_source(node, VALUES);
    if (!planner_require_type(planner, q, GGML_TYPE_F32, "q") ||
        !planner_require_type(planner, k, GGML_TYPE_F32, "k") ||
        !planner_require_type(planner, v, GGML_TYPE_F32, "v")) {
        return false;
    }
    const int64_t size = v->ne[0];
    if (size < 16 || size > 256 || (size & (size - 1)) != 0) {
        return planner_decline(planner, "head size %lld is not 16, 32, 64, 128 or 256", (long long)size);
    }
    if (ggml_is_empty(v) || ggml_is_empty(k)) {
        return planner_decline(planner, "there are no tokens");
    }
    if (!ggml_are_same_shape(q, k) || k->ne[0] != size || k->ne[2] != v->ne[2] || v->ne[3] % k->ne[3] != 0) {
        return planner_decline(planner, "the shapes of q, k and v do not agree");
    }
    if (q->nb[0] != sizeof(float) || k->nb[0] != sizeof(float) || v->nb[0] != sizeof(float)) {
        return planner_decline(planner, "the rows of q, k and v must be packed");
    }
    return (has_short_sequences(q) && has_short_sequences(k) && has_short_sequences(v)) ||
           planner_decline(planner, "a sequence of q, k or v spans 4 GiB or more");
}

static bool read_gates(struct planner *planner, struct node *node, struct delta_operands *operands) {
    const struct ggml_tensor *v = operands->values;
    operands->gates = node_source(node, GATES);
    operands->betas = node_source(node, BETAS);
    operands->per_channel = operands->gates && operands->gates->ne[0] == v->ne[0];
    if (!require_packed(planner, operands->gates, operands->per_channel ? ggml_nelements(v) : ggml_nrows(v),
                        "g") ||
        !require_packed(planner, operands->betas, ggml_nrows(v), "beta")) {
        return false;
    }
    const int32_t raw = node_word(node, RAW_GATES);
    if (raw == 0) {
        return true;
    }
    if (raw != 1) {
        return planner_decline_mode(planner, "gate mode", raw);
    }
    if (operands->per_channel) {
        return planner_decline(planner, "raw gates are defined for scalar gates only");
    }
    operands->raw_betas = true;
    operands->gate_bias = node_source(node, GATE_BIAS);
    operands->gate_scale = node_source(node, GATE_SCALE);
    return require_packed(planner, operands->gate_bias, v->ne[1], "dt_bias") &&
           require_packed(planner, operands->gate_scale, v->ne[1], "a");
}

static bool read_states(struct planner *planner, struct node *node, struct delta_operands *operands) {
    const struct ggml_tensor *v = operands->values;
    const struct ggml_tensor *states = operands->states = node_source(node, STATES);
    const struct ggml_tensor *rows = operands->rows = node_source(node, ROWS);
    if (!rows) {
        return require_packed(planner, states, state_floats(v) * v->ne[3], "the state");
    }
    if (rows->type != GGML_TYPE_I32 || !ggml_is_contiguous(rows) || ggml_nelements(rows) != v->ne[3]) {
        return planner_decline(planner, "the state rows must be one contiguous i32 for each sequence");
    }
    if (!states || ggml_is_empty(states) || !delta_is_packed(states, state_floats(v) * states->ne[1]) ||
        states->ne[0] != state_floats(v)) {
        return planner_decline(planner, "the cache must be contiguous f32, with one state in each row");
    }
    return true;
}

static bool read_result(struct planner *planner, struct node *node, struct delta_operands *operands) {
    const struct ggml_tensor *v = operands->values;
    const int32_t count = node_word(node, SNAPSHOT_COUNT);
    if (count < 1) {
        return planner_decline(planner, "the snapshot count is %d", count);
    }
    const uint64_t state_bytes = sizeof(float) * (uint64_t)state_floats(v);
    const uint64_t slot_bytes = state_bytes * (uint64_t)v->ne[3];
    operands->result = node->tensor;
    operands->slots = (uint32_t)min_u64((uint64_t)count, (uint64_t)v->ne[2]);
    operands->snapshots = (struct delta_snapshots){
        .range = {tensor_address(node->tensor) + delta_output_bytes(operands), operands->slots * slot_bytes},
        .sequence_stride = state_bytes,
        .slot_stride = slot_bytes,
    };
    return require_packed(planner, node->tensor, ggml_nelements(v) + state_floats(v) * v->ne[3] * count,
                          "the result");
}

bool delta_read_operands(struct planner *planner, struct node *node, struct delta_operands *operands) {
    *operands = (struct delta_operands){0};
    return read_vectors(planner, node, operands) && read_gates(planner, node, operands) &&
           read_states(planner, node, operands) && read_result(planner, node, operands);
}

static delta_vectors vectors_of(const struct ggml_tensor *tensor) {
    return (delta_vectors){tensor_address(tensor), tensor->nb[3], tensor->nb[1], tensor->nb[2]};
}

static delta_arguments arguments_of(const struct delta_operands *operands) {
    const struct ggml_tensor *v = operands->values;
    return (delta_arguments){
        .queries = vectors_of(operands->queries),
        .keys = vectors_of(operands->keys),
        .values = vectors_of(v),
        .gates = tensor_address(operands->gates),
        .betas = tensor_address(operands->betas),
        .gate_bias = tensor_address(operands->gate_bias),
        .gate_scale = tensor_address(operands->gate_scale),
        .outputs = tensor_address(operands->result),
        .rows = tensor_address(operands->rows),
        .states = tensor_address(operands->states),
        .state_stride = sizeof(float) * (uint64_t)state_floats(v),
        .snapshots = operands->snapshots.range.address,
        .snapshot_stride = operands->snapshots.sequence_stride,
        .slot_stride = operands->snapshots.slot_stride,
        .modes = (operands->gate_bias ? DELTA_RAW_GATE : 0) | (operands->raw_betas ? DELTA_RAW_BETA : 0) |
                 (operands->rows ? DELTA_ROWS : 0) | (operands->has_norms ? DELTA_NORMS : 0),
        .heads = (uint32_t)v->ne[1],
        .key_heads = (uint32_t)operands->keys->ne[1],
        .sequences_per_key = (uint32_t)(v->ne[3] / operands->keys->ne[3]),
        .tokens = (uint32_t)v->ne[2],
        .sequence_tokens = (uint32_t)v->ne[2],
        .state_count = (uint32_t)(ggml_nelements(operands->states) / state_floats(v)),
        .slots = operands->slots,
        .norm_epsilon = operands->norm_epsilon,
        .norm_scale = operands->norm_scale,
    };
}

static bool is_aligned(const struct delta_operands *operands, const delta_arguments *arguments) {
    const uint64_t offsets = arguments->outputs | arguments->states | arguments->snapshots |
                             arguments->snapshot_stride | arguments->slot_stride |
                             (operands->per_channel ? arguments->gates | arguments->gate_bias : 0);
    return offsets % 16 == 0 && tensor_rows_aligned(operands->queries, 16) &&
           tensor_rows_aligned(operands->keys, 16) && tensor_rows_aligned(operands->values, 16);
}

struct delta_problem delta_problem_of(const struct delta_operands *operands) {
    const delta_arguments arguments = arguments_of(operands);
    return (struct delta_problem){
        .arguments = arguments,
        .head_size = (uint32_t)operands->values->ne[0],
        .sequences = (uint32_t)operands->values->ne[3],
        .per_channel = operands->per_channel,
        .aligned = is_aligned(operands, &arguments),
        .queries = tensor_range(operands->queries),
        .keys = tensor_range(operands->keys),
        .values = tensor_range(operands->values),
        .gates = tensor_range(operands->gates),
        .betas = tensor_range(operands->betas),
        .gate_bias = tensor_range(operands->gate_bias),
        .gate_scale = tensor_range(operands->gate_scale),
        .rows = tensor_range(operands->rows),
        .states = tensor_range(operands->states),
        .outputs = {arguments.outputs, delta_output_bytes(operands)},
        .snapshots = operands->snapshots.range,
    };
}

void delta_plan_operands(struct planner *planner, const struct delta_operands *operands) {
    struct delta_problem problem = delta_problem_of(operands);
    delta_take_convolution(planner, operands, &problem);
    delta_emit(planner, &problem);
}

bool plan_gated_delta_net(struct planner *planner, struct node *node) {
    struct delta_operands operands;
    if (!delta_read_operands(planner, node, &operands)) {
        return false;
    }
    delta_plan_operands(planner, &operands);
    return true;
}

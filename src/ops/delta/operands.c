// GATED_DELTA_NET: from a node to the arguments of its kernels.
#include "ops/delta/operands.h"

#include "ops/table.h"

// Sources 6 to 8 and word 1 are as the PrismML fork of llama.cpp sets them.
enum { QUERIES, KEYS, VALUES, GATES, BETAS, STATES, ROWS, GATE_BIAS, GATE_SCALE };
enum { SNAPSHOT_COUNT, RAW_GATES };

uint64_t delta_output_bytes(const struct delta_operands *operands) {
    return sizeof(float) * (uint64_t)value_elements(operands->values);
}

static int64_t state_floats(const struct value *values) {
    return values->ne[0] * values->ne[0] * values->ne[1];
}

static bool require_packed(struct builder *builder, const struct value *value, int64_t count,
                           const char *role) {
    return value_is_f32_array(value, count) ||
           builder_decline(builder, "%s must be %lld contiguous f32 values", role, (long long)count);
}

static bool has_short_sequences(const struct value *vectors) {
    return value_bytes(vectors) - (vectors->ne[3] - 1) * vectors->nb[3] <= UINT32_MAX;
}

static bool read_vectors(struct builder *builder, struct node *node, struct delta_operands *operands) {
    const struct value *q = operands->queries = node_source(node, QUERIES);
    const struct value *k = operands->keys = node_source(node, KEYS);
    const struct value *v = operands->values = node_source(node, VALUES);
    if (!builder_require_type(builder, q, GGML_TYPE_F32, "q") ||
        !builder_require_type(builder, k, GGML_TYPE_F32, "k") ||
        !builder_require_type(builder, v, GGML_TYPE_F32, "v")) {
        return false;
    }
    const int64_t size = v->ne[0];
    if (size < 16 || size > 256 || (size & (size - 1)) != 0) {
        return builder_decline(builder, "head size %lld is not 16, 32, 64, 128 or 256", (long long)size);
    }
    if (value_is_empty(v) || value_is_empty(k)) {
        return builder_decline(builder, "there are no tokens");
    }
    if (!same_shape(q, k) || k->ne[0] != size || k->ne[2] != v->ne[2] || v->ne[3] % k->ne[3] != 0) {
        return builder_decline(builder, "the shapes of q, k and v do not agree");
    }
    if (q->nb[0] != sizeof(float) || k->nb[0] != sizeof(float) || v->nb[0] != sizeof(float)) {
        return builder_decline(builder, "the rows of q, k and v must be packed");
    }
    return (has_short_sequences(q) && has_short_sequences(k) && has_short_sequences(v)) ||
           builder_decline(builder, "a sequence of q, k or v spans 4 GiB or more");
}

static bool read_gates(struct builder *builder, struct node *node, struct delta_operands *operands) {
    const struct value *v = operands->values;
    operands->gates = node_source(node, GATES);
    operands->betas = node_source(node, BETAS);
    operands->per_channel = operands->gates && operands->gates->ne[0] == v->ne[0];
    if (!require_packed(builder, operands->gates, operands->per_channel ? value_elements(v) : value_rows(v),
                        "g") ||
        !require_packed(builder, operands->betas, value_rows(v), "beta")) {
        return false;
    }
    const int32_t raw = node_word(node, RAW_GATES);
    if (raw == 0) {
        return true;
    }
    if (raw != 1) {
        return builder_decline_mode(builder, "gate mode", raw);
    }
    if (operands->per_channel) {
        return builder_decline(builder, "raw gates are defined for scalar gates only");
    }
    operands->raw_betas = true;
    operands->gate_bias = node_source(node, GATE_BIAS);
    operands->gate_scale = node_source(node, GATE_SCALE);
    return require_packed(builder, operands->gate_bias, v->ne[1], "dt_bias") &&
           require_packed(builder, operands->gate_scale, v->ne[1], "a");
}

static bool read_states(struct builder *builder, struct node *node, struct delta_operands *operands) {
    const struct value *v = operands->values;
    const struct value *states = operands->states = node_source(node, STATES);
    const struct value *rows = operands->rows = node_source(node, ROWS);
    if (!rows) {
        return require_packed(builder, states, state_floats(v) * v->ne[3], "the state");
    }
    if (rows->type != GGML_TYPE_I32 || !value_is_contiguous(rows) || value_elements(rows) != v->ne[3]) {
        return builder_decline(builder, "the state rows must be one contiguous i32 for each sequence");
    }
    if (!states || value_is_empty(states) || !value_is_f32_array(states, state_floats(v) * states->ne[1]) ||
        states->ne[0] != state_floats(v)) {
        return builder_decline(builder, "the cache must be contiguous f32, with one state in each row");
    }
    return true;
}

struct value delta_own_snapshots(const struct delta_operands *operands) {
    const struct value *v = operands->values;
    const struct value packed =
        value_packed(GGML_TYPE_F32, (int64_t[GGML_MAX_DIMS]){state_floats(v), v->ne[3], operands->slots}, 0);
    struct value snapshots = value_laid_over(&packed, operands->result);
    snapshots.offset += delta_output_bytes(operands);
    return snapshots;
}

static bool read_result(struct builder *builder, struct node *node, struct delta_operands *operands) {
    const struct value *v = operands->values;
    const int32_t count = node_word(node, SNAPSHOT_COUNT);
    if (count < 1) {
        return builder_decline(builder, "the snapshot count is %d", count);
    }
    operands->result = node->result;
    operands->slots = (uint32_t)min_u64((uint64_t)count, (uint64_t)v->ne[2]);
    operands->snapshots = delta_own_snapshots(operands);
    return require_packed(builder, node->result, value_elements(v) + state_floats(v) * v->ne[3] * count,
                          "the result");
}

bool delta_read_operands(struct builder *builder, struct node *node, struct delta_operands *operands) {
    *operands = (struct delta_operands){0};
    return read_vectors(builder, node, operands) && read_gates(builder, node, operands) &&
           read_states(builder, node, operands) && read_result(builder, node, operands);
}

static delta_vectors vectors_of(const struct value *value) {
    return (delta_vectors){value_address(value), value->nb[3], value->nb[1], value->nb[2]};
}

static delta_arguments arguments_of(const struct delta_operands *operands) {
    const struct value *v = operands->values;
    return (delta_arguments){
        .queries = vectors_of(operands->queries),
        .keys = vectors_of(operands->keys),
        .values = vectors_of(v),
        .gates = value_address(operands->gates),
        .betas = value_address(operands->betas),
        .gate_bias = value_address(operands->gate_bias),
        .gate_scale = value_address(operands->gate_scale),
        .outputs = value_address(operands->result),
        .rows = value_address(operands->rows),
        .states = value_address(operands->states),
        .state_stride = sizeof(float) * (uint64_t)state_floats(v),
        .snapshots = value_address(&operands->snapshots),
        .snapshot_stride = operands->snapshots.nb[1],
        .slot_stride = operands->snapshots.nb[2],
        .modes = (operands->gate_bias ? DELTA_RAW_GATE : 0) | (operands->raw_betas ? DELTA_RAW_BETA : 0) |
                 (operands->rows ? DELTA_ROWS : 0) | (operands->has_norms ? DELTA_NORMS : 0),
        .heads = (uint32_t)v->ne[1],
        .key_heads = (uint32_t)operands->keys->ne[1],
        .sequences_per_key = (uint32_t)(v->ne[3] / operands->keys->ne[3]),
        .tokens = (uint32_t)v->ne[2],
        .sequence_tokens = (uint32_t)v->ne[2],
        .state_count = (uint32_t)(value_elements(operands->states) / state_floats(v)),
        .slots = operands->slots,
        .norm_epsilon = operands->norm_epsilon,
        .norm_scale = operands->norm_scale,
    };
}

static bool is_aligned(const struct delta_operands *operands, const delta_arguments *arguments) {
    const uint64_t offsets = arguments->outputs | arguments->states | arguments->snapshots |
                             arguments->snapshot_stride | arguments->slot_stride |
                             (operands->per_channel ? arguments->gates | arguments->gate_bias : 0);
    return offsets % 16 == 0 && value_rows_aligned(operands->queries, 16) &&
           value_rows_aligned(operands->keys, 16) && value_rows_aligned(operands->values, 16);
}

// The kernel finds a channel's fresh sample where it would have found the convolution's result.
static void read_samples(const struct delta_operands *operands, struct delta_net *net) {
    const struct convolution *convolution = &operands->convolution;
    delta_arguments *arguments = &net->arguments;
    arguments->modes |= DELTA_CONVOLVES;
    arguments->samples = value_address(convolution->fresh);
    arguments->history = value_address(convolution->history);
    arguments->filters = value_address(convolution->filters);
    arguments->queries.address = convolution_sample_address(convolution, operands->queries);
    arguments->keys.address = convolution_sample_address(convolution, operands->keys);
    arguments->values.address = convolution_sample_address(convolution, operands->values);
    arguments->values.token_stride = (u32)convolution_token_stride(convolution);
    const uint64_t places = value_address(convolution->result) | arguments->samples | arguments->history |
                            arguments->values.token_stride;
    net->aligned &= places % 16 == 0;
    net->queries = net->keys = net->values = value_range(convolution->fresh);
    net->history = value_range(convolution->history);
    net->filters = value_range(convolution->filters);
}

struct delta_net delta_net_of(const struct delta_operands *operands) {
    const delta_arguments arguments = arguments_of(operands);
    struct delta_net net = {
        .arguments = arguments,
        .head_size = (uint32_t)operands->values->ne[0],
        .sequences = (uint32_t)operands->values->ne[3],
        .per_channel = operands->per_channel,
        .aligned = is_aligned(operands, &arguments),
        .queries = value_range(operands->queries),
        .keys = value_range(operands->keys),
        .values = value_range(operands->values),
        .gates = value_range(operands->gates),
        .betas = value_range(operands->betas),
        .gate_bias = value_range(operands->gate_bias),
        .gate_scale = value_range(operands->gate_scale),
        .rows = value_range(operands->rows),
        .states = value_range(operands->states),
        .outputs = {arguments.outputs, delta_output_bytes(operands)},
        .snapshots = value_range(&operands->snapshots),
    };
    if (operands->convolution.result) {
        read_samples(operands, &net);
    }
    return net;
}

bool lower_gated_delta_net(struct builder *builder, struct node *node) {
    struct delta_operands operands;
    return delta_read_operands(builder, node, &operands) && delta_lower_operands(builder, &operands);
}

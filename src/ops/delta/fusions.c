// The fusion rule of GATED_DELTA_NET. Its optional parts are the norms of the queries and keys, the
// activation of the gates, the copy of the snapshots to a cache, the gather of the state from one, and the
// convolution of a few tokens.
#include "kernel/activation.h"
#include "kernel/match.h"
#include "kernel/snapshots.h"
#include "ops/delta/operands.h"
#include "ops/table.h"

// With a smaller epsilon, squares that underflow in the fused norm could change its result.
#define LEAST_NORM_EPSILON 1e-28F

// Takes the function that computes `value` and returns its input, or NULL.
static const struct value *take_unary(struct builder *builder, const struct value *value, int32_t function) {
    struct node *node = match_take(builder, reshaped_producer_of(value, OP_UNARY));
    if (!node || node_word(node, 0) != function) {
        return NULL;
    }
    const struct value *input = node_source(node, 0);
    return value_is_f32_array(input, value_elements(value)) ? input : NULL;
}

// Whether, broadcast over the packed `whole`, each of the `count` parameters meets `run` elements in turn.
static bool repeats_in_runs(const struct value *parameters, const struct value *whole, int64_t run,
                            int64_t count) {
    int64_t inner = 1;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        const int64_t expected_inner = run * (int64_t)(parameters->nb[dim] / sizeof(float));
        if (parameters->ne[dim] > 1 && inner != expected_inner) {
            return false;
        }
        inner *= whole->ne[dim];
    }
    return value_is_f32_array(parameters, count);
}

// Takes `op`(input, parameters), which computes `value`, and returns the input, or NULL.
static const struct value *take_broadcast(struct builder *builder, const struct value *value, enum op op,
                                          int64_t run, int64_t count, const struct value **parameters) {
    struct node *node = match_take(builder, reshaped_producer_of(value, op));
    if (!node) {
        return NULL;
    }
    const struct value *input = node_source(node, 0);
    *parameters = node_source(node, 1);
    return value_is_f32_array(input, value_elements(value)) && repeats_in_runs(*parameters, input, run, count)
               ? input
               : NULL;
}

// g = MUL(SOFTPLUS(ADD(raw, bias)), scale) and beta = SIGMOID(raw).
static bool take_gates(struct builder *builder, struct delta_operands *operands) {
    if (operands->gate_bias) {
        return false;
    }
    const int64_t heads = operands->values->ne[1];
    const int64_t width = operands->per_channel ? operands->values->ne[0] : 1;
    const struct value *gates =
        take_broadcast(builder, operands->gates, OP_MUL, width, heads, &operands->gate_scale);
    gates = take_unary(builder, gates, ACTIVATION_SOFTPLUS);
    operands->gates = take_broadcast(builder, gates, OP_ADD, 1, width * heads, &operands->gate_bias);
    operands->betas = take_unary(builder, operands->betas, ACTIVATION_SIGMOID);
    operands->raw_betas = true;
    return operands->gates && operands->betas;
}

// *vectors = SCALE(RMS_NORM(rows, epsilon), scale) becomes the rows.
static bool take_norm(struct builder *builder, const struct value **vectors, float *epsilon, float *scale) {
    struct node *scaled = match_take(builder, producer_of(*vectors, OP_SCALE));
    struct node *norm = scaled ? match_take(builder, producer_of(node_source(scaled, 0), OP_RMS_NORM)) : NULL;
    if (!norm) {
        return false;
    }
    *vectors = node_source(norm, 0);
    *epsilon = node_float(norm, 0);
    *scale = node_float(scaled, 0);
    return node_float(scaled, 1) == 0 && *epsilon >= LEAST_NORM_EPSILON &&
           (*vectors)->type == GGML_TYPE_F32 && (*vectors)->nb[0] == sizeof(float);
}

static bool take_norms(struct builder *builder, struct delta_operands *operands) {
    float key_epsilon = 0, key_scale = 0;
    operands->has_norms = true;
    return take_norm(builder, &operands->queries, &operands->norm_epsilon, &operands->norm_scale) &&
           take_norm(builder, &operands->keys, &key_epsilon, &key_scale) &&
           key_epsilon == operands->norm_epsilon && key_scale == operands->norm_scale;
}

// state = GET_ROWS(cache, rows)
static bool take_gather(struct builder *builder, struct delta_operands *operands) {
    const int64_t floats = value_elements(operands->states) / operands->values->ne[3];
    struct node *gather = match_take(builder, reshaped_producer_of(operands->states, OP_GET_ROWS));
    if (!gather || operands->rows) {
        return false;
    }
    const struct value *cache = operands->states = node_source(gather, 0), *rows = node_source(gather, 1);
    operands->rows = rows;
    return cache->ne[0] == floats && value_is_f32_array(cache, floats * cache->ne[1]) &&
           rows->type == GGML_TYPE_I32 && value_is_contiguous(rows) &&
           state_rows_allow(&(struct state_rows){cache, rows, &operands->snapshots});
}

// The snapshots then go to the copy's target alone.
static bool take_copy(struct builder *builder, struct delta_operands *operands) {
    const struct value own = operands->snapshots, *target = &operands->snapshots, *states = operands->states;
    return snapshots_take_copy(builder, operands->result->producer, delta_output_bytes(operands), own.ne,
                               &operands->snapshots) &&
           (operands->rows ? state_rows_allow(&(struct state_rows){states, operands->rows, target})
                           : target->storage != states->storage ||
                                 !ranges_overlap(value_range(target), value_range(states)));
}

// The queries, keys and values of a few tokens are views of a convolution, whose fresh samples are packed.
static bool recompute_convolution(struct builder *builder, struct delta_operands *operands) {
    struct convolution *convolution = &operands->convolution;
    return operands->values->ne[2] <= DELTA_BLOCK(operands->values->ne[0], operands->per_channel) &&
           convolution_recompute(builder, operands->values, convolution) && !convolution->biases &&
           convolution_token_stride(convolution) == sizeof(float) * (uint64_t)convolution->fresh->ne[1] &&
           convolution_covers(convolution, operands->queries) &&
           convolution_covers(convolution, operands->keys) &&
           convolution_covers(convolution, operands->values);
}

bool fuse_delta_net(struct builder *builder, struct node *node) {
    static bool (*const parts[])(struct builder *, struct delta_operands *) = {
        take_norms, take_gates, take_copy, take_gather, recompute_convolution};
    struct delta_operands operands;
    if (!delta_read_operands(builder, node, &operands)) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const struct mark mark = match_mark(builder);
        struct delta_operands fused = operands;
        if (match_commit(builder, &mark, parts[i](builder, &fused))) {
            operands = fused;
        }
    }
    return delta_lower_operands(builder, &operands);
}

// GATED_DELTA_NET with the nodes around it: the norms of its queries and keys, the activation of its gates,
// the gather of its state from a cache, and the copy of its snapshots back to one.
#include "kernel/match.h"
#include "ops/delta/operands.h"
#include "ops/table.h"

#define MAX_READERS 4
// With a smaller epsilon, squares that underflow in the fused norm could change its result.
#define LEAST_NORM_EPSILON 1e-28F

enum part { GATES = 1, GATHER = 2, COPY = 4, NORMS = 8 };

// Absorbs the function that computes `tensor` and returns its input, or NULL.
static const struct value *absorb_unary(struct builder *builder, const struct value *tensor,
                                        enum ggml_unary_op function) {
    struct node *node = match_take(builder, reshaped_producer_of(tensor, OP_UNARY));
    if (!node || node_word(node, 0) != (int32_t)function) {
        return NULL;
    }
    const struct value *input = node_source(node, 0);
    return delta_is_packed(input, value_elements(tensor)) ? input : NULL;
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
    return delta_is_packed(parameters, count);
}

// Absorbs `op`(input, parameters), which computes `tensor`, and returns the input, or NULL.
static const struct value *absorb_broadcast(struct builder *builder, const struct value *tensor, enum op op,
                                            int64_t run, int64_t count, const struct value **parameters) {
    struct node *node = tensor ? match_take(builder, reshaped_producer_of(tensor, op)) : NULL;
    if (!node) {
        return NULL;
    }
    const struct value *input = node_source(node, 0);
    *parameters = node_source(node, 1);
    return delta_is_packed(input, value_elements(tensor)) && repeats_in_runs(*parameters, input, run, count)
               ? input
               : NULL;
}

// g = MUL(SOFTPLUS(ADD(raw, bias)), scale) and beta = SIGMOID(raw).
static bool absorb_gates(struct builder *builder, struct delta_operands *operands) {
    if (operands->gate_bias) {
        return false;
    }
    const int64_t heads = operands->values->ne[1];
    const int64_t width = operands->per_channel ? operands->values->ne[0] : 1;
    const struct value *gates =
        absorb_broadcast(builder, operands->gates, OP_MUL, width, heads, &operands->gate_scale);
    gates = gates ? absorb_unary(builder, gates, GGML_UNARY_OP_SOFTPLUS) : NULL;
    operands->gates = absorb_broadcast(builder, gates, OP_ADD, 1, width * heads, &operands->gate_bias);
    operands->betas = absorb_unary(builder, operands->betas, GGML_UNARY_OP_SIGMOID);
    operands->raw_betas = true;
    return operands->gates && operands->betas;
}

// *vectors = SCALE(RMS_NORM(rows, epsilon), scale) becomes the rows.
static bool absorb_norm(struct builder *builder, const struct value **vectors, float *epsilon, float *scale) {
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

static bool absorb_norms(struct builder *builder, struct delta_operands *operands) {
    float key_epsilon = 0, key_scale = 0;
    operands->has_norms = true;
    return absorb_norm(builder, &operands->queries, &operands->norm_epsilon, &operands->norm_scale) &&
           absorb_norm(builder, &operands->keys, &key_epsilon, &key_scale) &&
           key_epsilon == operands->norm_epsilon && key_scale == operands->norm_scale;
}

// Whether the snapshots are whole rows of the cache, if they touch it. A thread then writes only elements
// that no other thread reads.
static bool snapshots_keep_to_rows(const struct delta_operands *operands, const struct value *cache) {
    const struct delta_snapshots *snapshots = &operands->snapshots;
    const uint64_t row_bytes = sizeof(float) * (uint64_t)cache->ne[0];
    return !ranges_overlap(snapshots->range, value_range(cache)) ||
           (snapshots->range.address % row_bytes == value_address(cache) % row_bytes &&
            (operands->slots == 1 || snapshots->slot_stride % row_bytes == 0));
}

// state = GET_ROWS(cache, rows), perhaps through a view of all of it. Only for one sequence: with more, the
// row that one starts from may be the row that another is written to.
static bool absorb_gather(struct builder *builder, struct delta_operands *operands) {
    if (operands->rows || operands->values->ne[3] != 1) {
        return false;
    }
    const int64_t floats = value_elements(operands->states);
    const struct value *gathered = operands->states;
    struct node *view = match_take(builder, reshaped_producer_of(gathered, OP_VIEW));
    if (view) {
        gathered = node_source(view, 0);
        if (!delta_is_packed(view->result, floats) || !delta_is_packed(gathered, floats)) {
            return false;
        }
    }
    struct node *gather = match_take(builder, reshaped_producer_of(gathered, OP_GET_ROWS));
    if (!gather) {
        return false;
    }
    const struct value *cache = operands->states = node_source(gather, 0);
    operands->rows = node_source(gather, 1);
    if (cache->ne[0] != floats || !delta_is_packed(cache, floats * cache->ne[1]) ||
        operands->rows->type != GGML_TYPE_I32 || !snapshots_keep_to_rows(operands, cache) ||
        ranges_overlap(value_range(operands->result), value_range(cache))) {
        return false;
    }
    fusion_allow_overlap(builder, cache);
    return true;
}

// The one view that reaches into the snapshots, if nothing else can read them.
static const struct value *find_snapshot_view(struct builder *builder,
                                              const struct delta_operands *operands) {
    const struct value *readers[MAX_READERS];
    const struct value *found = NULL;
    const int count = fusion_readers(builder, operands->result, readers, MAX_READERS);
    for (int i = 0; i < count; i++) {
        if (readers[i]->op != OP_VIEW) {
            return NULL;
        }
        if (readers[i]->offset + value_bytes(readers[i]) > delta_output_bytes(operands)) {
            if (found) {
                return NULL;
            }
            found = readers[i];
        }
    }
    return found;
}

// Reads `target` as [state, sequence, slot], with no two states overlapping.
static bool read_copy_target(const struct value *target, struct delta_operands *operands) {
    const uint64_t state_bytes = operands->snapshots.sequence_stride;
    const int64_t sequences = operands->values->ne[3];
    const bool fits = target->type == GGML_TYPE_F32 && target->nb[0] == sizeof(float) &&
                      sizeof(float) * (uint64_t)target->ne[0] == state_bytes && target->ne[1] == sequences &&
                      target->ne[2] == operands->slots && target->ne[3] == 1;
    const uint64_t slot_bytes = (uint64_t)(sequences - 1) * target->nb[1] + state_bytes;
    operands->snapshots = (struct delta_snapshots){value_range(target), target->nb[1], target->nb[2]};
    return fits && (sequences == 1 || target->nb[1] >= state_bytes) &&
           (operands->slots == 1 || target->nb[2] >= slot_bytes);
}

// CPY(a view of every written snapshot, target). The snapshots then go to the target alone.
static bool absorb_copy(struct builder *builder, struct delta_operands *operands) {
    const struct value *view = find_snapshot_view(builder, operands);
    const struct value *reader = NULL;
    if (!view || view->offset != delta_output_bytes(operands) ||
        !delta_is_packed(view, (int64_t)(operands->snapshots.range.bytes / sizeof(float))) ||
        fusion_readers(builder, view, &reader, 1) != 1 || reader->op != OP_CPY) {
        return false;
    }
    struct node *copy = match_take_result(builder, reader);
    if (!copy || node_source(copy, 0) != view || !values_coincide(node_source(copy, 1), reader) ||
        !match_take(builder, producer_of(view, OP_VIEW))) {
        return false;
    }
    fusion_allow_overlap(builder, node_source(copy, 1));
    return read_copy_target(reader, operands);
}

static bool fuse_parts(struct builder *builder, struct node *node, unsigned parts) {
    struct delta_operands operands;
    if (!delta_read_operands(builder, node, &operands) ||
        ((parts & NORMS) && !absorb_norms(builder, &operands)) ||
        ((parts & GATES) && !absorb_gates(builder, &operands)) ||
        ((parts & COPY) && !absorb_copy(builder, &operands)) ||
        ((parts & GATHER) && !absorb_gather(builder, &operands))) {
        return false;
    }
    delta_lower_operands(builder, &operands);
    return true;
}

#define DEFINE_FUSION(name, parts)                          \
    bool name(struct builder *builder, struct node *node) { \
        return fuse_parts(builder, node, parts);            \
    }

DEFINE_FUSION(fuse_delta_norms_gates_gather_copy, NORMS | GATES | GATHER | COPY)
DEFINE_FUSION(fuse_delta_norms_gates_copy, NORMS | GATES | COPY)
DEFINE_FUSION(fuse_delta_gates_gather_copy, GATES | GATHER | COPY)
DEFINE_FUSION(fuse_delta_gather_copy, GATHER | COPY)
DEFINE_FUSION(fuse_delta_gates_copy, GATES | COPY)
DEFINE_FUSION(fuse_delta_copy, COPY)
DEFINE_FUSION(fuse_delta_gates, GATES)

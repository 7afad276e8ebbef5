#include "kernel/snapshots.h"

#include "kernel/match.h"

#define MAX_READERS 4

// The one use that reaches into the snapshots, if nothing else can read them.
static const struct use *find_use(const struct node *node, uint64_t output_bytes) {
    const struct storage *storage = node->result->storage;
    const struct use *found = NULL;
    if (node_readers(node, (struct node *[MAX_READERS]){0}, MAX_READERS) < 0) {
        return NULL;
    }
    for (const struct use *use = storage->uses + storage->write_count;
         use < storage->uses + storage->use_count; use++) {
        if (use->value->offset + value_bytes(use->value) > output_bytes) {
            if (found) {
                return NULL;
            }
            found = use;
        }
    }
    return found;
}

bool snapshots_lay_out(const struct value *target, const int64_t ne[3], struct value *snapshots) {
    const struct value packed = value_packed(GGML_TYPE_F32, (int64_t[GGML_MAX_DIMS]){ne[0], ne[1], ne[2]}, 0);
    *snapshots = value_laid_over(&packed, target);
    if (target->type != GGML_TYPE_F32 || value_elements(target) != value_elements(&packed)) {
        return false;
    }
    if (value_is_contiguous(target)) {
        return true;
    }
    // A state is the target's first dimension, or its first two.
    const int dim = target->ne[0] == ne[0] ? 1 : 2;
    struct value state = *target;
    state.ne[dim] = state.ne[dim + 1] = 1;
    memcpy(&snapshots->nb[1], &target->nb[dim], 2 * sizeof *target->nb);
    const uint64_t slot_bytes = (uint64_t)(ne[1] - 1) * snapshots->nb[1] + packed.nb[1];
    return value_is_contiguous(&state) && value_elements(&state) == ne[0] && target->ne[dim] == ne[1] &&
           (ne[1] == 1 || snapshots->nb[1] >= packed.nb[1]) && (ne[2] == 1 || snapshots->nb[2] >= slot_bytes);
}

bool snapshots_take_copy(struct builder *builder, const struct node *node, uint64_t output_bytes,
                         const int64_t ne[3], struct value *snapshots) {
    const struct use *use = find_use(node, output_bytes);
    struct node *copy = use && use->node->op == OP_CPY ? match_take_result(builder, use->node) : NULL;
    if (!copy || node_source(copy, 0) != use->value) {
        return false;
    }
    node_source(copy, 1); // the target, of which the result is a view
    const struct value *copied = use->value;
    return copied->offset == output_bytes && copied->type == GGML_TYPE_F32 && value_is_contiguous(copied) &&
           snapshots_lay_out(copy->result, ne, snapshots);
}

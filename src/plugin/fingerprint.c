#include "plugin/fingerprint.h"

#include "plugin/import.h"
#include "plugin/modes.h"
#include "plugin/tensor_map.h"

// Comparing this many nodes takes about 5 us.
#define FEW_NODES 256
// A program that edits its graph for each run never gets this far.
#define STEADY_MATCHES 2

#define PREFETCHED_TENSORS 8
#define CACHE_LINE_BYTES 64

// All that a plan depends on lies before a tensor's name.
#define TENSOR_BYTES offsetof(struct ggml_tensor, name)
_Static_assert(TENSOR_BYTES % 16 == 0 && offsetof(struct ggml_tensor, data) < TENSOR_BYTES,
               "ggml_tensor has another layout");

#define KEY(at) (0x9e3779b97f4a7c15ULL * ((at) + 1))

// Of the same bytes of each tensor. It is an NH hash, whose multiplications do not depend on each other.
// Its prefetches are non-temporal, so that it does not evict llama.cpp's own data from the L2 cache.
static inline uint64_t hash_fields(struct ggml_tensor *const *tensors, size_t count, size_t offset,
                                   size_t bytes) {
    __extension__ typedef unsigned __int128 wide;
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++) {
        const char *ahead = (const char *)tensors[min_u64(i + PREFETCHED_TENSORS, count - 1)] + offset;
        for (size_t at = 0; at <= bytes; at += CACHE_LINE_BYTES) {
            __builtin_prefetch(ahead + at, 0, 0);
        }
        wide sum = (uintptr_t)tensors[i];
#pragma GCC unroll 16
        for (size_t at = 0; at < bytes; at += 16) {
            uint64_t words[2];
            memcpy(words, (const char *)tensors[i] + offset + at, sizeof words);
            sum += (wide)(words[0] + KEY(at)) * (words[1] + KEY(at + 8));
        }
        hash = hash_mix(hash_mix(hash, (uint64_t)sum), (uint64_t)(sum >> 64));
    }
    return hash;
}

static uint64_t hash_tensors(struct ggml_tensor *const *tensors, size_t count) {
    return hash_fields(tensors, count, 0, TENSOR_BYTES);
}

static uint64_t hash_parameters(const struct tensor_list *nodes) {
    return hash_fields(nodes->tensors, nodes->count, offsetof(struct ggml_tensor, op_params),
                       GGML_MAX_OP_PARAMS);
}

static bool append(struct tensor_list *list, struct ggml_tensor *tensor) {
    struct ggml_tensor **tensors = (struct ggml_tensor **)array_make_room((void *)list->tensors, list->count,
                                                                          &list->capacity, sizeof *tensors);
    if (tensors) {
        list->tensors = tensors;
        tensors[list->count++] = tensor;
    }
    return tensors != NULL;
}

static bool list_tensors(struct fingerprint *fingerprint, const struct ggml_cgraph *graph) {
    struct tensor_map seen;
    bool ok = tensor_map_init(&seen, graph);
    for (int i = 0; ok && i < graph->n_nodes; i++) {
        struct ggml_tensor *node = graph->nodes[i];
        tensor_map_entry(&seen, node)->is_node = true;
        ok = !(tensor_runs(node) && modes_has_parameters(tensor_op(node))) ||
             append(&fingerprint->parameterised, node);
        for (int slot = 0; ok && slot < GGML_MAX_SRC; slot++) {
            struct ggml_tensor *source = node->src[slot];
            ok = !source || tensor_map_entry(&seen, source)->is_node || append(&fingerprint->inputs, source);
        }
    }
    tensor_map_finish(&seen);
    return ok;
}

void fingerprint_take(struct fingerprint *fingerprint, const struct ggml_cgraph *graph) {
    fingerprint_finish(fingerprint);
    if (graph->uid && list_tensors(fingerprint, graph)) {
        fingerprint->uid = graph->uid;
        fingerprint->node_count = graph->n_nodes;
        fingerprint->nodes_hash = hash_tensors(graph->nodes, (size_t)graph->n_nodes);
        fingerprint->inputs_hash = hash_tensors(fingerprint->inputs.tensors, fingerprint->inputs.count);
        fingerprint->parameters_hash = hash_parameters(&fingerprint->parameterised);
    }
}

// The nodes come first: only if they still point to the inputs are those known to be alive.
bool fingerprint_confirm(const struct fingerprint *fingerprint, const struct ggml_cgraph *graph) {
    return fingerprint->nodes_hash == hash_tensors(graph->nodes, (size_t)graph->n_nodes) &&
           fingerprint->inputs_hash == hash_tensors(fingerprint->inputs.tensors, fingerprint->inputs.count);
}

enum fingerprint_match fingerprint_compare(struct fingerprint *fingerprint, const struct ggml_cgraph *graph) {
    if (!graph->uid || fingerprint->uid != graph->uid || fingerprint->node_count != graph->n_nodes) {
        return FINGERPRINT_DIFFERS;
    }
    const bool is_split = graph->size == 0; // of a scheduler: under one uid it always has the same nodes
    const bool is_steady =
        is_split && graph->n_nodes > FEW_NODES && fingerprint->whole_matches >= STEADY_MATCHES;
    if (is_steady && fingerprint->parameters_hash == hash_parameters(&fingerprint->parameterised)) {
        return FINGERPRINT_AWAITS_CONFIRMATION;
    }
    if (is_steady || !fingerprint_confirm(fingerprint, graph)) {
        fingerprint->uid = 0; // the graph's later runs are another recording's
        return FINGERPRINT_DIFFERS;
    }
    fingerprint->whole_matches++;
    return FINGERPRINT_MATCHES;
}

void fingerprint_finish(struct fingerprint *fingerprint) {
    free((void *)fingerprint->inputs.tensors);
    free((void *)fingerprint->parameterised.tensors);
    *fingerprint = (struct fingerprint){0};
}

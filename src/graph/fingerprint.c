#include "graph/fingerprint.h"

#include "graph/flow.h"

// All that a plan depends on lies before a tensor's name.
#define TENSOR_WORDS (offsetof(struct ggml_tensor, name) / sizeof(uint64_t))
_Static_assert(TENSOR_WORDS % 2 == 0 &&
                   offsetof(struct ggml_tensor, data) < offsetof(struct ggml_tensor, name),
               "ggml_tensor has another layout");

#define KEY(word) (0x9e3779b97f4a7c15ULL * (2 * (word) + 1))

// Every decoded token waits for this, so it is an NH hash, whose multiplications do not depend on each other.
static uint64_t hash_tensors(struct ggml_tensor *const *tensors, size_t count) {
    __extension__ typedef unsigned __int128 wide;
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++) {
        const char *bytes = (const char *)tensors[i];
        wide sum = (uintptr_t)bytes;
#pragma GCC unroll 32
        for (size_t word = 0; word < TENSOR_WORDS; word += 2) {
            uint64_t first = 0, second = 0;
            memcpy(&first, bytes + word * sizeof first, sizeof first);
            memcpy(&second, bytes + (word + 1) * sizeof second, sizeof second);
            sum += (wide)(first + KEY(word)) * (second + KEY(word + 1));
        }
        hash = hash_mix(hash_mix(hash, (uint64_t)sum), (uint64_t)(sum >> 64));
    }
    return hash;
}

void fingerprint_take(struct fingerprint *fingerprint, const struct graph *graph) {
    fingerprint_finish(fingerprint);
    struct flow flow;
    if (!graph->uid || !flow_init(&flow, graph)) {
        return;
    }
    size_t capacity = 0;
    bool ok = true;
    for (int node = 0; ok && node < graph->node_count; node++) {
        for (int slot = 0; ok && slot < GGML_MAX_SRC; slot++) {
            struct ggml_tensor *source = graph->nodes[node]->src[slot];
            if (!source || flow_index_of(&flow, source) >= 0) {
                continue;
            }
            struct ggml_tensor **inputs = (struct ggml_tensor **)array_make_room(
                (void *)fingerprint->inputs, fingerprint->input_count, &capacity, sizeof *inputs);
            ok = inputs != NULL;
            if (ok) {
                fingerprint->inputs = inputs;
                inputs[fingerprint->input_count++] = source;
            }
        }
    }
    flow_finish(&flow);
    fingerprint->uid = ok ? graph->uid : 0;
    fingerprint->node_count = graph->node_count;
    fingerprint->nodes_hash = hash_tensors(graph->nodes, (size_t)graph->node_count);
    fingerprint->inputs_hash = hash_tensors(fingerprint->inputs, fingerprint->input_count);
}

// The nodes come first: only if they still point to the inputs are those known to be alive.
bool fingerprint_matches(const struct fingerprint *fingerprint, const struct graph *graph) {
    return graph->uid && fingerprint->uid == graph->uid && fingerprint->node_count == graph->node_count &&
           fingerprint->nodes_hash == hash_tensors(graph->nodes, (size_t)graph->node_count) &&
           fingerprint->inputs_hash == hash_tensors(fingerprint->inputs, fingerprint->input_count);
}

void fingerprint_finish(struct fingerprint *fingerprint) {
    free((void *)fingerprint->inputs);
    *fingerprint = (struct fingerprint){0};
}

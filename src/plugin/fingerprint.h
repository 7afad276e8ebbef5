// Tells that a graph is the very one that ran before, untouched. Its uid does not: ggml keeps that when a
// node is changed, or when the graph is cleared and built again.
//
// Reading every tensor of a large model takes up to 6% of a decoded token. So once a scheduler's large split
// keeps coming back untouched, only its parameters are compared before it runs, and the rest while it runs.
#pragma once

#include "base/support.h"
#include "ggml-impl.h"

struct tensor_list {
    struct ggml_tensor **tensors;
    size_t count, capacity;
};

// The zero value matches no graph.
struct fingerprint {
    uint64_t uid;
    int node_count;
    unsigned whole_matches;
    uint64_t nodes_hash, inputs_hash, parameters_hash;
    struct tensor_list inputs;        // the sources that are not nodes of the graph
    struct tensor_list parameterised; // the nodes that may read their op_params
};

enum fingerprint_match { FINGERPRINT_DIFFERS, FINGERPRINT_MATCHES, FINGERPRINT_AWAITS_CONFIRMATION };

// Replaces the fingerprint. A graph without a uid gets none, and nor does any when memory is short.
void fingerprint_take(struct fingerprint *fingerprint, const struct ggml_cgraph *graph);
enum fingerprint_match fingerprint_compare(struct fingerprint *fingerprint, const struct ggml_cgraph *graph);
// Compares every tensor of a graph that has the fingerprint's uid and node count.
bool fingerprint_confirm(const struct fingerprint *fingerprint, const struct ggml_cgraph *graph);
void fingerprint_finish(struct fingerprint *fingerprint);

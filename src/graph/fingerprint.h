// Tells in a few cycles a node that a graph is the very one that ran before, untouched. Its uid does not:
// ggml keeps that when a node is changed, or when the graph is cleared and built again.
#pragma once

#include "graph/graph.h"

// The zero value matches no graph.
struct fingerprint {
    uint64_t uid;
    int node_count;
    uint64_t nodes_hash, inputs_hash;
    struct ggml_tensor **inputs; // the sources that are not nodes of the graph
    size_t input_count;
};

// Replaces the fingerprint. A graph without a uid gets none, and nor does any when memory is short.
void fingerprint_take(struct fingerprint *fingerprint, const struct graph *graph);
bool fingerprint_matches(const struct fingerprint *fingerprint, const struct graph *graph);
void fingerprint_finish(struct fingerprint *fingerprint);

// The data flow of a graph: where each tensor is computed and which nodes read it.
#pragma once

#include "graph/graph.h"

struct flow {
    const struct graph *graph;
    int *slots; // open addressing from a tensor to its node's index; -1 when free
    size_t slot_count;
    int *first_reader; // [node_count + 1], into readers
    int *readers;      // node indices; a node that reads a tensor twice is listed twice
};

bool flow_init(struct flow *flow, const struct graph *graph);
void flow_finish(struct flow *flow);

// -1 for a tensor that is not a node of the graph.
int flow_index_of(const struct flow *flow, const struct ggml_tensor *tensor);
// Whether anything but this graph's nodes may read the node's result. That includes the last node's sources:
// an evaluation callback reads them, and behind RPC or a meta backend nothing tells that there is one.
bool flow_escapes(const struct flow *flow, int node);

// Graphs for batch sizes that have not been seen, from two of one topology that have. Their kernels can then
// be made ready beforehand. Such a graph is only ever compiled, and never run.
#pragma once

#include "compile/graph.h"

struct sized_graph {
    struct graph graph;
    int *positions; // of each node in the ggml graph, where an empty one keeps its place too
    int64_t tokens;
};

// The tokens of the first matmul with a weight matrix, or 0 if there is none.
int64_t graph_count_tokens(const struct graph *graph);

// Each extent, stride and offset is taken as an affine function of the tokens. A node for which that gives no
// valid tensors is left out. Attention is cut down to `most_cells`. The nodes are those of `base`, and only
// the numbers of `other` are read. Call graph_finish in either case.
bool graph_resize(struct graph *graph, const struct sized_graph *base, const struct sized_graph *other,
                  int64_t tokens, int64_t most_cells);

// ggml's allocator reuses the bytes of a dead tensor at once, which chains independent nodes to each other
// and spoils the inputs of fusions. Nobody can see a result after a later node has been laid over it, so such
// results are free to live elsewhere. The small ones move to a ring, where bytes come round much later.
#pragma once

#include "base/error.h"
#include "graph/graph.h"

#define RELOCATION_RING_BYTES (32 * MIB)
#define RELOCATION_TENSOR_BYTES (4 * MIB)

// A copy of a graph with other addresses.
struct relocation {
    struct graph graph;
    struct ggml_tensor *tensors;
    struct ggml_tensor **nodes;
    int *last_uses; // of each node's bytes; -1 if they may be seen after the graph
};

// With `may_grow`, a ring that is NULL or too small is replaced, which voids earlier plans. Results for which
// the ring has no room stay where they are.
bool relocation_init(struct relocation *relocation, struct gpu_device *device, const struct graph *graph,
                     struct gpu_buffer **ring, bool may_grow, struct error *error);
void relocation_finish(struct relocation *relocation);

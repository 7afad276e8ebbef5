// A ggml graph, as the plug-in hands it to this layer.
#pragma once

#include "gpu/buffer.h"
#include "ops/tensor.h"

struct graph {
    struct ggml_tensor *const *nodes;
    int node_count;
    uint64_t uid;  // 0 for none; ggml does not renew it when nodes are changed or the graph is cleared
    bool is_split; // of a scheduler: under one uid it always has the same nodes
    const void *host_graph;
    int first_node; // in the host's graph
    // How often the node is a source in the whole graph, of which this may be one split.
    int (*use_count)(const struct graph *graph, int node);
    // NULL for a tensor that is not in the device's memory.
    struct gpu_buffer *(*buffer_of)(const struct gpu_device *device, const struct ggml_tensor *tensor);
};

static inline bool node_runs(const struct ggml_tensor *node) {
    return node->flags & GGML_TENSOR_FLAG_COMPUTE && !tensor_is_plain_view(node) && !ggml_is_empty(node);
}

// Nodes from `first` up to `end`.
static inline struct graph graph_part(const struct graph *graph, int first, int end) {
    struct graph part = *graph;
    part.nodes += first;
    part.first_node += first;
    part.node_count = end - first;
    part.uid = 0;
    return part;
}

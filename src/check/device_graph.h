// A job's graph in a device's memory. No two tensors share bytes, and guard bytes lie between them.
#pragma once

#include "cases/graph_copy.h"
#include "check/outcome.h"

struct device_graph {
    const struct graph_copy *copy;
    ggml_backend_t backend;
    struct ggml_context *context;
    struct ggml_cgraph *graph;
    ggml_backend_buffer_t buffer;
    struct ggml_tensor *tensors[GRAPH_COPY_MAX_TENSORS]; // in the copy's order
    struct ggml_tensor *guards[GRAPH_COPY_MAX_TENSORS + 1];
    int guard_count;
};

// The bytes of each output, by its index in the copy. The others are NULL.
struct outputs {
    void *bytes[GRAPH_COPY_MAX_TENSORS];
};

void outputs_finish(struct outputs *outputs);

// Makes the tensors, and allocates nothing on the device yet.
void device_graph_init(struct device_graph *graph, const struct graph_copy *copy, ggml_backend_t backend);
void device_graph_finish(struct device_graph *graph);

bool device_graph_is_supported(const struct device_graph *graph);
// A view of the same elements, whose shape the caller may change.
struct ggml_tensor *device_graph_view(struct device_graph *graph, struct ggml_tensor *tensor);

// Uploads the inputs afresh, fills all else with NaN, and computes the graph. Returns false with a fault in
// `outcome`, and then adds no outputs.
bool device_graph_run(struct device_graph *graph, struct outputs *outputs, struct outcome *outcome);

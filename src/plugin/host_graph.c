// Reads ggml's private graph struct for the graph layer.
#include "ggml-impl.h"
#include "plugin/plugin.h"

static int use_count(const struct graph *graph, int node) {
    const struct ggml_cgraph *host_graph = graph->host_graph;
    return host_graph->use_counts ? ggml_node_get_use_count(host_graph, graph->first_node + node) : 0;
}

static struct gpu_buffer *buffer_of(const struct gpu_device *device, const struct ggml_tensor *tensor) {
    return tensor_span(device, tensor, 0).buffer;
}

struct graph host_graph_wrap(const struct ggml_cgraph *host_graph) {
    return (struct graph){.nodes = host_graph->nodes,
                          .node_count = host_graph->n_nodes,
                          .uid = host_graph->uid,
                          // The scheduler cuts a split into unnamed views only to call back between them.
                          .is_observed = host_graph->size == 0 && host_graph->uid == 0,
                          .host_graph = host_graph,
                          .use_count = use_count,
                          .buffer_of = buffer_of};
}

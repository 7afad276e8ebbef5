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
                          .is_split = host_graph->size == 0,
                          .host_graph = host_graph,
                          .use_count = use_count,
                          .buffer_of = buffer_of};
}

// A split shares the hash set of its whole graph.
static bool has_output(const struct ggml_hash_set *tensors) {
    for (size_t i = 0; i < tensors->size; i++) {
        if (ggml_bitset_get(tensors->used, i) && tensors->keys[i]->flags & GGML_TENSOR_FLAG_OUTPUT) {
            return true;
        }
    }
    return false;
}

bool host_graph_only_updates_state(const struct ggml_cgraph *split) {
    const struct ggml_tensor *last = split->n_nodes ? split->nodes[split->n_nodes - 1] : NULL;
    return last && node_runs(last) && last->view_src && last->view_src->data &&
           !has_output(&split->visited_hash_set);
}

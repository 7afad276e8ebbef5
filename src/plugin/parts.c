#include "plugin/parts.h"

#include "ggml-impl.h"
#include "kernel/builder.h"
#include "plugin/modes.h"

// Parts grow from a layer or so, which gets the device going, to where their fixed cost no longer shows.
#define LEAST_NODES 96
#define MOST_WANTED_NODES 384

// Between two blocks the residual stream forks into a norm and a later sum. It is in memory there anyway, so
// a cut costs no fusion.
static bool starts_block(const struct ggml_cgraph *graph, int index) {
    const struct ggml_tensor *node = graph->nodes[index], *residual = graph->nodes[index - 1];
    const enum op op = tensor_op(node);
    return (op == OP_RMS_NORM || op == OP_NORM) && node->src[0] == residual && !residual->view_src &&
           ggml_node_get_use_count(graph, index - 1) > 1 && ggml_nrows(residual) > MAX_FIXED_TOKENS;
}

int part_end(const struct ggml_cgraph *graph, int first) {
    const int wanted = (int)min_u64((uint64_t)first + LEAST_NODES, MOST_WANTED_NODES);
    for (int end = first + wanted; graph->use_counts && end + LEAST_NODES <= graph->n_nodes; end++) {
        if (starts_block(graph, end)) {
            return end;
        }
    }
    return graph->n_nodes;
}

#include "graph/flow.h"

#include <string.h>

static int *slot_of(const struct flow *flow, const struct ggml_tensor *tensor) {
    size_t slot = hash_mix(0, (uintptr_t)tensor) & (flow->slot_count - 1);
    while (flow->slots[slot] >= 0 && flow->graph->nodes[flow->slots[slot]] != tensor) {
        slot = (slot + 1) & (flow->slot_count - 1);
    }
    return &flow->slots[slot];
}

int flow_index_of(const struct flow *flow, const struct ggml_tensor *tensor) {
    return tensor ? *slot_of(flow, tensor) : -1;
}

// A counting sort of the edges by their source.
static void list_readers(struct flow *flow) {
    const struct graph *graph = flow->graph;
    for (int node = 0; node < graph->node_count; node++) {
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            const int source = flow_index_of(flow, graph->nodes[node]->src[slot]);
            if (source >= 0) {
                flow->first_reader[source]++;
            }
        }
    }
    for (int node = 1; node <= graph->node_count; node++) {
        flow->first_reader[node] += flow->first_reader[node - 1];
    }
    for (int node = graph->node_count - 1; node >= 0; node--) {
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            const int source = flow_index_of(flow, graph->nodes[node]->src[slot]);
            if (source >= 0) {
                flow->readers[--flow->first_reader[source]] = node;
            }
        }
    }
}

bool flow_init(struct flow *flow, const struct graph *graph) {
    const size_t count = (size_t)graph->node_count + 1;
    *flow = (struct flow){.graph = graph, .slot_count = power_of_two_at_least(2 * count)};
    flow->slots = malloc(flow->slot_count * sizeof(int));
    flow->first_reader = calloc(count, sizeof(int));
    flow->readers = malloc(count * GGML_MAX_SRC * sizeof(int));
    if (!flow->slots || !flow->first_reader || !flow->readers) {
        flow_finish(flow);
        return false;
    }
    memset(flow->slots, 0xff, flow->slot_count * sizeof(int));
    for (int node = 0; node < graph->node_count; node++) {
        *slot_of(flow, graph->nodes[node]) = node;
    }
    list_readers(flow);
    return true;
}

void flow_finish(struct flow *flow) {
    free(flow->slots);
    free(flow->first_reader);
    free(flow->readers);
    *flow = (struct flow){0};
}

bool flow_escapes(const struct flow *flow, int node) {
    const struct graph *graph = flow->graph;
    const int reader_count = flow->first_reader[node + 1] - flow->first_reader[node];
    if (reader_count == 0 || graph->nodes[node]->flags & GGML_TENSOR_FLAG_OUTPUT ||
        graph->use_count(graph, node) != reader_count) {
        return true;
    }
    return flow->readers[flow->first_reader[node + 1] - 1] == graph->node_count - 1;
}

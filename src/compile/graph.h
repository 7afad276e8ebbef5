// The value graph: the nodes that compute something, in ggml's order, and the storages that they use.
#pragma once

#include "kernel/builder.h"

struct graph {
    struct node *nodes;
    struct value *values; // a copy for each result and each source slot
    struct storage *storages;
    struct use *uses;
    int node_count, value_count, storage_count;
    // Two storages share bytes while both are in use, as ggml's allocator never has them. Data flow then does
    // not tell what a node reads, so the graph runs as it stands.
    bool has_hidden_aliases;
};

// A tensor that ggml has not allocated yet gets a home of its own above every real address.
#define UNALLOCATED_HOMES (1ULL << 62)

static inline uint64_t unallocated_home(int storage) {
    return UNALLOCATED_HOMES + window_address((size_t)storage);
}

// Makes room for this many nodes and values. Call graph_finish in either case.
bool graph_init(struct graph *graph, int node_count, int value_count);
// Once every node has been added: lists each storage's uses, and finds out which homes ggml has reused.
// Inputs and results that no node reads escape.
bool graph_link(struct graph *graph);
void graph_finish(struct graph *graph);

static inline struct range storage_home(const struct storage *storage) {
    return (struct range){storage->home, storage->bytes};
}

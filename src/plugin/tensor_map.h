// What is known of each tensor that a ggml graph mentions: its nodes, their sources, and what those are views
// of.
#pragma once

#include "ggml-impl.h"
#include "kernel/value.h"

struct tensor_entry {
    const struct ggml_tensor *tensor;
    bool is_node;
    int use_count;           // as a source of the graph's nodes
    struct storage *storage; // if it has bytes of its own, once a node that runs has used them
    struct node *last_write; // to that storage
};

struct tensor_map {
    struct tensor_entry *slots; // open addressing
    size_t slot_count;
};

// Call tensor_map_finish in either case.
bool tensor_map_init(struct tensor_map *map, const struct ggml_cgraph *graph);
void tensor_map_finish(struct tensor_map *map);
// An entry starts as zeros, and never moves.
struct tensor_entry *tensor_map_entry(struct tensor_map *map, const struct ggml_tensor *tensor);

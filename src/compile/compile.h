// From a graph to its dispatches.
#pragma once

#include "graph/fuse.h"
#include "graph/relocate.h"

#define MAX_SCRATCH_BYTES (2 * SCRATCH_NODE_BYTES)
#define PLAN_MOST_SCRATCH_BYTES (MAX_SCRATCH_BYTES + RELOCATION_RING_BYTES)

// The memory that plans use beside the graph's own. It grows to what they need.
struct scratch {
    struct gpu_buffer *buffer; // behind builder_temporary
    uint64_t node_reserve;
    struct gpu_buffer *ring; // of graph/relocate.h
    bool is_minimal;         // while set, plans take no memory that only makes them faster
};

uint64_t scratch_bytes(const struct scratch *scratch);
void scratch_finish(struct scratch *scratch);

struct plan {
    struct step *steps;
    size_t step_count;
    uint32_t wave_count;              // set by waves_order
    struct relocation relocation;     // holds the steps' nodes
    struct fuse_assignment *assigned; // one for each of them
};

// Emits the graph's steps in its own order. If scratch has to grow it moves, which voids earlier plans.
// A declined node is an error that names it and gives the reason.
bool plan_build(struct plan *plan, struct gpu_device *device, const struct graph *graph,
                struct scratch *scratch, struct error *error);
void plan_finish(struct plan *plan);

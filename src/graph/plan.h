// From a graph to its dispatches.
#pragma once

#include "graph/graph.h"
#include "ops/draft.h"

// The memory behind planner_scratch. It grows to what plans need and never shrinks.
struct scratch {
    struct gpu_buffer *buffer;
    uint64_t node_reserve;
};

struct plan {
    struct step *steps;
    size_t step_count;
    uint32_t wave_count; // set by waves_order
};

// Emits the graph's steps in its own order. If scratch has to grow it moves, which voids earlier plans.
// A declined node is an error that names it and gives the reason.
bool plan_build(struct plan *plan, struct gpu_device *device, const struct graph *graph,
                struct scratch *scratch, struct error *error);
void plan_finish(struct plan *plan);

// What the passes make of a graph: groups of nodes, their dispatches, and the order in which those run.
#pragma once

#include "compile/graph.h"
#include "kernel/match.h"
#include "ops/table.h"

// Nodes that are lowered together, at the place of their root.
struct group {
    struct node *root;
    const struct fusion_rule *rule; // NULL for a node on its own
    size_t first_member;            // in the plan's list; the root is the first
    int member_count;
    struct answers answers;
};

// A dispatch that runs.
struct step {
    size_t dispatch; // in the plan's code
    const struct group *group;
    uint32_t level; // dispatches of one level run side by side, and a barrier ends each level
};

struct plan {
    struct graph *graph;
    struct group *groups; // in the graph's order
    size_t group_count;
    struct member *members;
    size_t member_count, member_capacity;
    struct code code; // every dispatch that was lowered, also those that simplification has dropped
    // For each window, the one whose bytes it shares: itself, unless it was merged. NULL without
    // simplification.
    size_t *merged_into;
    struct step *steps;
    size_t step_count, step_capacity;
    uint32_t level_count;
    uint64_t arena_bytes; // how much of the arena it uses, from the start
};

static inline struct bound_dispatch *step_dispatch(const struct plan *plan, const struct step *step) {
    return &plan->code.dispatches[step->dispatch];
}

// The graph's storages have the first windows of virtual addresses, and the temporaries the rest.
static inline size_t plan_window_count(const struct plan *plan) {
    return plan->code.first_window + plan->code.temporary_count;
}

static inline bool window_is_temporary(const struct plan *plan, size_t window) {
    return window >= plan->code.first_window;
}

static inline struct storage *window_storage(const struct plan *plan, size_t window) {
    return window_is_temporary(plan, window) ? &plan->code.temporaries[window - plan->code.first_window]
                                             : &plan->graph->storages[window];
}

// Keeps the graph. Takes a plan that is all zeros, or was built in part.
void plan_finish(struct plan *plan);

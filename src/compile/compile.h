// From a value graph to a plan. It needs no device, only the capabilities of one.
#pragma once

#include "compile/plan.h"

// Enough for any lowering's temporaries, and for the values that are alive beside them.
#define ARENA_BYTES (MAX_SCRATCH_BYTES + 128 * MIB)

struct compile_options {
    struct range arena; // for temporaries, and for the values that leave their homes
    bool fuses;         // and moves values; otherwise every node runs alone, where ggml has put it
    bool simplifies;    // otherwise every source of a group is in memory when the group starts
    bool reorders;      // otherwise each dispatch is a level, in the graph's order
};

// A declined node is an error that names it and gives the reason. If the arena is too small, that is an error
// too, and plan->arena_bytes says what would do. Call plan_finish in either case.
bool compile(struct plan *plan, struct graph *graph, const struct target *target,
             struct compile_options options, struct error *error);

// A dry run of one node's own lowering, for a builder that has only a target. On a decline the builder says
// why.
bool lower_node(struct builder *builder, struct node *node);

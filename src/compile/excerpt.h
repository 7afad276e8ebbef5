// One group of a plan as a graph of its own, in memory of its own. It has the group's ops, parameters, types
// and alignments, and so its kernels.
#pragma once

#include "compile/plan.h"

struct excerpt {
    // The nodes are the members in their order, after a stub with no op for each input: a rule may look for
    // the other readers of one through its producer.
    struct graph graph;
    struct node *members, *root;
    int member_count;
    const struct fusion_rule *rule;
    struct match match; // of the latest lowering
};

// Fails when out of memory. Call excerpt_finish in either case.
bool excerpt_init(struct excerpt *excerpt, const struct plan *plan, const struct group *group);
void excerpt_finish(struct excerpt *excerpt);

// Lays the storages out one after another, from a multiple of 256 on. Returns the bytes in all.
uint64_t excerpt_place(struct excerpt *excerpt, uint64_t address);

// For a builder without a match. Fails unless all the members are lowered as one group.
bool excerpt_lower(struct excerpt *excerpt, struct builder *builder);
// After that: whether its dispatches write this member's result.
bool excerpt_writes(const struct excerpt *excerpt, const struct node *member);

// A dry run. It also fails if the nodes can be given no valid inputs.
bool excerpt_list_kernels(struct excerpt *excerpt, const struct target *target, struct kernel_set *kernels);

// shrink.c: cuts the large tensors down, as far as these kernels still result. Fails when out of memory.
bool excerpt_shrink(struct excerpt *excerpt, const struct target *target, const struct kernel_set *kernels);

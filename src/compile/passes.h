// The passes, in the order in which compile.c runs them. Those without an `error` fail only when out of
// memory.
#pragma once

#include "compile/compile.h"

// Puts every node into a group: by the fusion rules if `fuses`, and otherwise alone.
bool pass_fuse(struct plan *plan, const struct target *target, bool fuses);

// Emits each group's dispatches on virtual addresses, and makes each a step.
bool pass_lower(struct plan *plan, const struct target *target, struct error *error);

// Elides copies, merges equal conversions and drops the steps whose results nothing reads.
bool pass_simplify(struct plan *plan);

enum assignment {
    MEMORY_ASSIGNED,
    MEMORY_ALIASED, // a step would read overwritten bytes; the nodes at fault are now barred from fusion
    MEMORY_FAILED,
};

// Gives every storage its real address.
enum assignment pass_assign_memory(struct plan *plan, const struct compile_options *options,
                                   struct error *error);

// Emits the same dispatches again, now with the real addresses in their arguments and bindings.
bool pass_bind_addresses(struct plan *plan, const struct target *target, struct error *error);

// Sorts the steps into levels: each into the earliest that its bindings allow, or into one of its own.
bool pass_schedule(struct plan *plan, bool reorders);

// Runs a rule on the root of builder->match. True if it has made a legal group of several nodes.
bool lower_fusion(struct builder *builder, const struct fusion_rule *rule);

// When each storage is alive, by the bindings of a plan's steps. Those are still in the graph's order and on
// virtual addresses. Here they are counted from 1, and an input is born at 0.
#pragma once

#include "compile/plan.h"

#define FOREVER UINT32_MAX

struct lifetime {
    uint32_t birth, last_use;
    uint32_t held_until; // another value may take its home after this step; reads in place do not hold it
    bool is_used;
    bool is_merged; // another storage has become this one, so ggml's placement says nothing of it
};

struct liveness {
    const struct plan *plan;
    struct lifetime *lifetimes; // by window
    size_t *births; // the windows that steps use and that are no inputs, in the order of their births
    size_t birth_count;
    uint64_t most_temporary_bytes; // that are born in one group
};

// With `keeps_sources`, every source of a group is alive until the group starts, though its kernels may not
// read it. Call liveness_finish in either case.
bool liveness_init(struct liveness *liveness, const struct plan *plan, bool keeps_sources);
void liveness_finish(struct liveness *liveness);

static inline const struct group *group_at(const struct plan *plan, uint32_t step) {
    return plan->steps[step - 1].group;
}

static inline const struct bound_dispatch *dispatch_at(const struct plan *plan, uint32_t step) {
    return step_dispatch(plan, &plan->steps[step - 1]);
}

// The step after the last of the group that runs this one.
uint32_t group_end(const struct plan *plan, uint32_t step);

// Level scheduling. Barriers follow from the bindings' real addresses alone, so they also cover reused
// memory.
#include "compile/passes.h"
#include "compile/range_tree.h"

#define FEW_THREADS 16384

// Each tree holds, for every byte, the number of levels up to the last that has written it, or has read it.
static uint32_t take_earliest_level(struct range_tree *written, struct range_tree *read,
                                    const struct bound_dispatch *dispatch) {
    const struct binding *end = dispatch->bindings + dispatch->binding_count;
    uint64_t level = 0;
    for (const struct binding *binding = dispatch->bindings; binding < end; binding++) {
        level = max_u64(level, range_tree_max(written, binding->range));
        level = binding_writes(binding) ? max_u64(level, range_tree_max(read, binding->range)) : level;
    }
    for (const struct binding *binding = dispatch->bindings; binding < end; binding++) {
        range_tree_raise(binding_writes(binding) ? written : read, binding->range, level + 1);
    }
    return (uint32_t)level;
}

static bool find_levels(struct plan *plan) {
    size_t binding_count = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        binding_count += (size_t)step_dispatch(plan, &plan->steps[i])->binding_count;
    }
    struct range_tree written, read = {0};
    bool ok = range_tree_init(&written, binding_count);
    for (size_t i = 0; ok && i < plan->step_count; i++) {
        const struct bound_dispatch *dispatch = step_dispatch(plan, &plan->steps[i]);
        for (int j = 0; j < dispatch->binding_count; j++) {
            range_tree_declare(&written, dispatch->bindings[j].range);
        }
    }
    ok = ok && range_tree_seal(&written) && range_tree_copy_bounds(&read, &written);
    for (size_t i = 0; ok && i < plan->step_count; i++) {
        plan->steps[i].level = take_earliest_level(&written, &read, step_dispatch(plan, &plan->steps[i]));
    }
    range_tree_finish(&written);
    range_tree_finish(&read);
    return ok;
}

// Small dispatches go first in their level: they are all latency, and would otherwise start when a large one
// is nearly done.
static size_t sort_key(const struct plan *plan, const struct step *step) {
    const struct gpu_launch *launch = &step_dispatch(plan, step)->launch;
    const uint64_t threads =
        (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2] * launch->kernel.threads;
    return 2 * (size_t)step->level + (threads > FEW_THREADS);
}

// A counting sort, which keeps the graph's order among equals.
static bool sort_steps(struct plan *plan) {
    size_t *starts = calloc(2 * plan->step_count + 1, sizeof *starts);
    struct step *sorted = calloc(plan->step_count + 1, sizeof *sorted);
    const bool ok = starts && sorted;
    for (size_t i = 0; ok && i < plan->step_count; i++) {
        starts[sort_key(plan, &plan->steps[i]) + 1]++;
    }
    for (size_t key = 1; ok && key < 2 * plan->step_count; key++) {
        starts[key] += starts[key - 1];
    }
    for (size_t i = 0; ok && i < plan->step_count; i++) {
        sorted[starts[sort_key(plan, &plan->steps[i])]++] = plan->steps[i];
    }
    free(starts);
    free(ok ? plan->steps : sorted);
    plan->steps = ok ? sorted : plan->steps;
    return ok;
}

bool pass_schedule(struct plan *plan, bool reorders) {
    for (size_t i = 0; i < plan->step_count; i++) {
        plan->steps[i].level = (uint32_t)i;
    }
    if (reorders && !(find_levels(plan) && sort_steps(plan))) {
        return false;
    }
    plan->level_count = plan->step_count ? plan->steps[plan->step_count - 1].level + 1 : 0;
    return true;
}

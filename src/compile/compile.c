#include "base/log.h"
#include "compile/passes.h"
#include "select/selector.h"

// After so many rounds of barring the fusions that memory cannot hold, none is tried.
#define MAX_ROUNDS 8

void plan_finish(struct plan *plan) {
    free(plan->groups);
    free(plan->members);
    code_finish(&plan->code);
    free(plan->merged_into);
    free(plan->steps);
    *plan = (struct plan){.graph = plan->graph};
}

// A lowering goes on with a variant that is still untested, so that all of a graph's compile side by side.
static bool lower_until_settled(struct plan *plan, const struct target *target, struct error *error) {
    for (bool has_changed = true; has_changed;) {
        struct error declined = {0};
        const bool is_lowered = pass_lower(plan, target, &declined);
        has_changed = false;
        if (target->selector && !selector_settle(target->selector, &has_changed, error)) {
            return false;
        }
        if (!is_lowered && !has_changed) {
            return error_set(error, "%s", declined.text);
        }
    }
    return true;
}

static enum assignment run_to_memory(struct plan *plan, const struct target *target,
                                     const struct compile_options *options, struct error *error) {
    plan_finish(plan);
    if (pass_fuse(plan, target, options->fuses) && lower_until_settled(plan, target, error) &&
        (!options->simplifies || pass_simplify(plan))) {
        return pass_assign_memory(plan, options, error);
    }
    error_set(error, "out of host memory");
    return MEMORY_FAILED;
}

bool compile(struct plan *plan, struct graph *graph, const struct target *target,
             struct compile_options options, struct error *error) {
    *plan = (struct plan){.graph = graph};
    enum assignment assignment = MEMORY_ALIASED;
    for (int round = 0; assignment == MEMORY_ALIASED; round++) {
        if (options.fuses && (graph->has_hidden_aliases || round == MAX_ROUNDS)) {
            log_line(LOG_DEBUG, "a graph of %d nodes runs without fusion, since its tensors overlap",
                     graph->node_count);
            options.fuses = false;
        }
        options.simplifies &= options.fuses;
        assignment = run_to_memory(plan, target, &options, error);
    }
    return assignment == MEMORY_ASSIGNED && pass_bind_addresses(plan, target, error) &&
           (pass_schedule(plan, options.reorders) || error_set(error, "out of host memory"));
}

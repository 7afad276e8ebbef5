#include "matmul/force.h"

#include "ops/draft.h"

static int forced_shape, plan_count;
static uint32_t forced_splits = 1;
static struct method latest;

void force_method(int shape, uint32_t splits) {
    forced_shape = shape;
    forced_splits = splits;
    plan_count = 0;
}

struct method forced_method(void) {
    return latest;
}

int forced_plan_count(void) {
    return plan_count;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's --wrap fixes the name
struct method __wrap_method_choose(struct planner *planner, const struct problem *problem) {
    const bool is_tiled =
        forced_shape != FORCED_MATVEC && method_tiled(planner, problem, forced_shape, &latest);
    if (!is_tiled) {
        latest = method_matvec(planner, problem);
    }
    if (!is_tiled && forced_shape != FORCED_MATVEC) {
        planner_decline(planner, "the device cannot run tile shape %d", forced_shape);
    }
    latest.splits = forced_splits;
    plan_count += planner->keeps_steps;
    return latest;
}

#include "runtime/prepare.h"

#include "base/log.h"
#include "base/os.h"
#include "compile/passes.h"
#include "runtime/self_test.h"
#include "select/selector.h"

// Lowering a graph leaves the selector with requests, which are then settled together.
static bool settle_variants(struct executor *executor, struct plan *plans, size_t count,
                            void (*announce)(const struct gpu_caps *), struct error *error) {
    struct target *target = &executor->target;
    for (bool has_changed = true; has_changed;) {
        target->denylist = denylist_now();
        for (struct plan *plan = plans; plan < plans + count; plan++) {
            plan_finish(plan);
            if (!pass_fuse(plan, target, true) || !pass_lower(plan, target, &(struct error){0}) ||
                !pass_simplify(plan)) {
                plan_finish(plan);
            }
        }
        if (announce && selector_has_requests(target->selector)) {
            announce(target->caps);
        }
        if (!selector_settle(target->selector, &has_changed, error)) {
            return false;
        }
    }
    return true;
}

// This is only for speed: a kernel that the driver refuses shows in its self-test.
static void compile_together(struct gpu_device *device, const struct plan *plans, size_t count) {
    size_t launch_count = 0;
    for (size_t i = 0; i < count; i++) {
        launch_count += plans[i].step_count;
    }
    struct gpu_launch *launches = malloc((launch_count + 1) * sizeof *launches), *end = launches;
    for (const struct plan *plan = plans; launches && plan < plans + count; plan++) {
        for (size_t i = 0; i < plan->step_count; i++) {
            *end++ = step_dispatch(plan, &plan->steps[i])->launch;
        }
    }
    gpu_compile(device, launches, (size_t)(end - launches), &(struct error){0});
    free(launches);
}

bool prepare_graphs(struct executor *executor, struct graph *graphs, size_t count,
                    void (*announce)(const struct gpu_caps *), struct error *error) {
    struct plan *plans = calloc(count + 1, sizeof *plans);
    if (!plans) {
        return error_set(error, "out of host memory");
    }
    for (size_t i = 0; i < count; i++) {
        plans[i].graph = &graphs[i];
    }
    const double started = os_seconds();
    bool ok = settle_variants(executor, plans, count, announce, error);
    const double settled = os_seconds();
    if (ok) {
        compile_together(executor->target.device, plans, count);
    }
    for (size_t i = 0; i < count; i++) {
        ok = ok && self_test_plan(&executor->target, &plans[i], error);
        plan_finish(&plans[i]);
    }
    log_line(LOG_DEBUG, "prepared %zu graphs: %.2f s for the variants, and %.2f s for the other kernels",
             count, settled - started, os_seconds() - settled);
    free(plans);
    return ok;
}

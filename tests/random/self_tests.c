// Holds every plan that is recorded to this: each of its kernels has passed a self-test, now or at an earlier
// start.
#include <inttypes.h>
#include <search.h>
#include <stdio.h>

#include "runtime/executor.h"
#include "select/tuning_cache.h"
#include "support/test.h"

static void *passes; // a tree of the tuning cache's keys, each up to its modes

static int compare_keys(const void *a, const void *b) {
    return strcmp(a, b);
}

static void note(const char *key, const char *value) {
    char *kernel = strcmp(value, "passed") == 0 ? strndup(key, strrchr(key, ':') - key) : NULL;
    if (kernel && *(char **)tsearch(kernel, &passes, compare_keys) != kernel) {
        free(kernel);
    }
}

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's --wrap fixes these names
bool __real_tuning_cache_find(const struct gpu_caps *caps, const char *key, char value[TUNING_VALUE_BYTES]);
void __real_tuning_cache_store(const struct gpu_caps *caps, const char *key, const char *value);
struct gpu_program *__real_executor_record(const struct executor *executor, const struct plan *plan,
                                           size_t first, size_t count, bool timed, struct error *error);

bool __wrap_tuning_cache_find(const struct gpu_caps *caps, const char *key, char value[TUNING_VALUE_BYTES]) {
    const bool is_found = __real_tuning_cache_find(caps, key, value);
    note(key, is_found ? value : "");
    return is_found;
}

void __wrap_tuning_cache_store(const struct gpu_caps *caps, const char *key, const char *value) {
    note(key, value);
    __real_tuning_cache_store(caps, key, value);
}

struct gpu_program *__wrap_executor_record(const struct executor *executor, const struct plan *plan,
                                           size_t first, size_t count, bool timed, struct error *error) {
    for (const struct step *step = plan->steps + first; step < plan->steps + first + count; step++) {
        const struct gpu_kernel *kernel = &step_dispatch(plan, step)->launch.kernel;
        char key[TUNING_KEY_BYTES];
        (void)snprintf(key, sizeof key, "self-test:%s:%016" PRIx64, kernel->shader->name,
                       gpu_kernel_hash(0, kernel));
        if (!tfind(key, &passes, compare_keys)) {
            fail_msg("kernel %s of %s has passed no self-test", kernel->shader->name,
                     step->group->root->description);
        }
    }
    return __real_executor_record(executor, plan, first, count, timed, error);
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)

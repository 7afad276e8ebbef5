// Which kernels have passed their self-tests, in memory and in the tuning cache, and which have failed.
#include <inttypes.h>
#include <stdio.h>

#include "abi/release.h"
#include "base/log.h"
#include "select/internal.h"
#include "select/tuning_cache.h"

// Only a pass goes into the file, so that every process tests a faulty kernel again, and warns of it.
static const char passed[] = "passed";

uint64_t verdict_id(const struct gpu_kernel *kernel, uint64_t modes) {
    return hash_mix(gpu_kernel_hash(hash_mix(0, (uintptr_t)kernel->shader), kernel), modes) | 1;
}

// A reference takes its weights and some ops from ggml, so a pass holds only for the ggml that it was in.
static const char *kernel_key(const struct gpu_kernel *kernel, uint64_t modes, char key[TUNING_KEY_BYTES]) {
    (void)snprintf(key, TUNING_KEY_BYTES, "self-test:%s:%016" PRIx64 ":%" PRIx64, kernel->shader->name,
                   gpu_kernel_hash(release_identity(), kernel), modes);
    return key;
}

enum state verdict_state(const struct stream_selector *selector, const struct gpu_kernel *kernel,
                         uint64_t modes) {
    return entry_find(selector, verdict_id(kernel, modes))->state;
}

bool verdict_set_state(struct stream_selector *selector, const struct gpu_kernel *kernel, uint64_t modes,
                       enum state state, struct error *error) {
    struct entry *entry = entry_find_or_add(selector, verdict_id(kernel, modes), error);
    if (entry) {
        entry->state = state;
    }
    return entry != NULL;
}

bool verdict_is_cached(const struct stream_selector *selector, const struct gpu_kernel *kernel,
                       uint64_t modes) {
    char key[TUNING_KEY_BYTES], verdict[TUNING_VALUE_BYTES];
    return tuning_cache_find(&selector->caps, kernel_key(kernel, modes, key), verdict);
}

bool selector_has_cleared(const struct selector *selector, const struct gpu_kernel *kernel, uint64_t modes) {
    return verdict_state((const struct stream_selector *)selector, kernel, modes) == STATE_CLEARED;
}

bool selector_recall(struct selector *selector, const struct gpu_kernel *kernel, uint64_t modes,
                     struct error *error) {
    struct stream_selector *own = (struct stream_selector *)selector;
    return !(selector_has_cleared(selector, kernel, OF_A_VARIANT) || verdict_is_cached(own, kernel, modes)) ||
           verdict_set_state(own, kernel, modes, STATE_CLEARED, error);
}

// Nothing tells which of the suspects is at fault, so the warning names them all.
static bool deny(const struct stream_selector *selector, const struct kernel_set *suspects,
                 const struct error *fault, struct error *error) {
    const struct gpu_kernel *first = suspects->kernels;
    char names[MAX_LOWERING_KERNELS * 48] = "";
    for (int i = 0; i < suspects->count; i++) {
        const size_t used = strlen(names);
        (void)snprintf(names + used, sizeof names - used, "%s%s", i ? " with " : "",
                       suspects->kernels[i].shader->name);
    }
    if (first->variant) {
        log_line(LOG_WARNING, "variant %s (kernel %s) failed its self-test on %s, and is not used: %s",
                 first->variant, names, selector->caps.name, fault->text);
    } else {
        log_line(LOG_WARNING, "kernel %s failed its self-test on %s, and is not used: %s", names,
                 selector->caps.name, fault->text);
    }
    return denylist_add(&selector->caps, first) || error_set(error, "out of host memory");
}

bool selector_conclude(struct selector *selector, const struct kernel_set *suspects, uint64_t modes,
                       const struct error *fault, struct error *error) {
    struct stream_selector *own = (struct stream_selector *)selector;
    if (error_is_set(fault)) {
        return deny(own, suspects, fault, error);
    }
    bool ok = true;
    for (int i = 0; ok && i < suspects->count; i++) {
        char key[TUNING_KEY_BYTES];
        tuning_cache_store(&own->caps, kernel_key(&suspects->kernels[i], modes, key), passed);
        ok = verdict_set_state(own, &suspects->kernels[i], modes, STATE_CLEARED, error);
    }
    return ok;
}

bool selector_waive(struct selector *selector, const struct gpu_kernel *kernel, uint64_t modes,
                    const char *reason, struct error *error) {
    log_line(LOG_WARNING, "kernel %s runs without a self-test: %s", kernel->shader->name, reason);
    return verdict_set_state((struct stream_selector *)selector, kernel, modes, STATE_CLEARED, error);
}

bool selector_compile(struct selector *selector, const struct gpu_launch *launch, struct error *error) {
    const struct stream_selector *own = (struct stream_selector *)selector;
    struct error cause = {0};
    const enum gpu_compilation compilation = gpu_compile(own->target.device, launch, 1, &cause);
    if (compilation == GPU_INTERRUPTED) {
        return error_set(error, "%s", cause.text);
    }
    struct kernel_set refused = {0};
    kernel_set_add(&refused, &launch->kernel);
    return compilation == GPU_COMPILED || denylist_holds(denylist_now(), &own->caps, &launch->kernel) ||
           deny(own, &refused, &cause, error);
}

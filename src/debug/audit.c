#include "debug/audit.h"

#include <inttypes.h>

// Of the arena, only what the plan uses is watched, and so much behind it.
#define ARENA_MARGIN_BYTES (64 * KIB)

struct snapshot {
    struct gpu_buffer *buffer;
    uint64_t bytes; // from its start
    uint8_t *before, *after;
};

struct audit {
    const struct executor *executor;
    const struct plan *plan;
    struct snapshot *snapshots;
    size_t count, capacity;
    struct error *error;
};

static bool download(struct audit *audit, uint8_t *bytes, const struct snapshot *snapshot) {
    gpu_download(bytes, (struct gpu_span){snapshot->buffer, 0}, snapshot->bytes);
    return gpu_check(audit->executor->target.device, audit->error);
}

static bool watch(struct audit *audit, struct gpu_buffer *buffer, uint64_t most_bytes) {
    for (size_t i = 0; buffer && i < audit->count; i++) {
        buffer = audit->snapshots[i].buffer == buffer ? NULL : buffer;
    }
    if (!buffer) {
        return true;
    }
    struct snapshot *snapshots =
        array_make_room(audit->snapshots, audit->count, &audit->capacity, sizeof *snapshots);
    if (!snapshots) {
        return error_set(audit->error, "out of host memory");
    }
    audit->snapshots = snapshots;
    const uint64_t bytes = min_u64(gpu_buffer_range(buffer).bytes, most_bytes);
    struct snapshot *added = &snapshots[audit->count++];
    *added = (struct snapshot){buffer, bytes, malloc(max_u64(bytes, 1)), malloc(max_u64(bytes, 1))};
    return added->before && added->after ? download(audit, added->before, added)
                                         : error_set(audit->error, "out of host memory");
}

// Brings `before` up to date inside the declared writes; any difference that remains is a stray write.
static bool check_writes(struct audit *audit, struct snapshot *snapshot, const struct step *step) {
    const struct range whole = {gpu_buffer_range(snapshot->buffer).address, snapshot->bytes};
    const struct bound_dispatch *dispatch = step_dispatch(audit->plan, step);
    if (!download(audit, snapshot->after, snapshot)) {
        return false;
    }
    for (int i = 0; i < dispatch->binding_count; i++) {
        const struct range *write = &dispatch->bindings[i].range;
        if (binding_writes(&dispatch->bindings[i]) && ranges_overlap(*write, whole)) {
            const uint64_t begin = max_u64(write->address, whole.address) - whole.address;
            const uint64_t end = min_u64(write->address + write->bytes - whole.address, whole.bytes);
            memcpy(snapshot->before + begin, snapshot->after + begin, end - begin);
        }
    }
    if (memcmp(snapshot->before, snapshot->after, whole.bytes) == 0) {
        return true;
    }
    uint64_t stray = 0;
    while (snapshot->before[stray] == snapshot->after[stray]) {
        stray++;
    }
    return error_set(audit->error,
                     "kernel %s of %s '%s' wrote byte %" PRIu64 " of a buffer, outside its declared writes",
                     gpu_kernel_name(&dispatch->launch.kernel), step->group->root->description,
                     step->group->root->name, stray);
}

static bool run_step(struct audit *audit, size_t step) {
    bool ok = executor_run_steps(audit->executor, audit->plan, step, 1, audit->error);
    for (size_t i = 0; ok && i < audit->count; i++) {
        ok = check_writes(audit, &audit->snapshots[i], &audit->plan->steps[step]);
    }
    return ok;
}

bool audit_run(const struct executor *executor, const struct plan *plan, struct error *error) {
    struct audit audit = {executor, plan, .error = error};
    bool ok = watch(&audit, executor->arena, plan->arena_bytes + ARENA_MARGIN_BYTES);
    for (int i = 0; ok && i < plan->graph->storage_count; i++) {
        ok = watch(&audit, plan->graph->storages[i].buffer, UINT64_MAX);
    }
    for (size_t first = 0, end = 0; ok && first < plan->step_count; first = end) {
        while (end < plan->step_count && plan->steps[end].level == plan->steps[first].level) {
            end++;
        }
        for (size_t step = end; ok && step > first; step--) {
            ok = run_step(&audit, step - 1);
        }
    }
    for (size_t i = 0; i < audit.count; i++) {
        free(audit.snapshots[i].before);
        free(audit.snapshots[i].after);
    }
    free(audit.snapshots);
    return ok;
}

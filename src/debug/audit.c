#include "debug/audit.h"

#include <inttypes.h>

struct snapshot {
    struct gpu_buffer *buffer;
    uint8_t *before, *after;
};

struct audit {
    struct gpu_device *device;
    struct snapshot *snapshots;
    size_t count, capacity;
    struct error *error;
};

static bool download(struct audit *audit, uint8_t *bytes, struct gpu_buffer *buffer) {
    gpu_download(bytes, (struct gpu_span){buffer, 0}, gpu_buffer_range(buffer).bytes);
    return gpu_check(audit->device, audit->error);
}

static bool watch(struct audit *audit, struct gpu_buffer *buffer) {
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
    const uint64_t bytes = gpu_buffer_range(buffer).bytes;
    struct snapshot *added = &snapshots[audit->count++];
    *added = (struct snapshot){buffer, malloc(bytes + 1), malloc(bytes + 1)};
    return added->before && added->after ? download(audit, added->before, buffer)
                                         : error_set(audit->error, "out of host memory");
}

static bool watch_graph(struct audit *audit, const struct graph *graph) {
    bool ok = true;
    for (int i = 0; ok && i < graph->node_count; i++) {
        ok = watch(audit, graph->buffer_of(audit->device, graph->nodes[i]));
        for (int slot = 0; ok && slot < GGML_MAX_SRC; slot++) {
            const struct ggml_tensor *tensor = graph->nodes[i]->src[slot];
            ok = !tensor || watch(audit, graph->buffer_of(audit->device, tensor));
        }
    }
    return ok;
}

// Brings `before` up to date inside the declared writes; any difference that remains is a stray write.
static bool check_writes(struct audit *audit, struct snapshot *snapshot, const struct step *step) {
    const struct range whole = gpu_buffer_range(snapshot->buffer);
    if (!download(audit, snapshot->after, snapshot->buffer)) {
        return false;
    }
    for (const struct range *write = step->writes; write < step->writes + DISPATCH_MAX_WRITES; write++) {
        if (ranges_overlap(*write, whole)) {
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
                     step->launch.kernel.shader->name, ggml_op_desc(step->node), step->node->name, stray);
}

static bool run_step(struct audit *audit, const struct step *step) {
    bool ok = steps_run(audit->device, step, 1, audit->error);
    for (size_t i = 0; ok && i < audit->count; i++) {
        ok = check_writes(audit, &audit->snapshots[i], step);
    }
    return ok;
}

bool audit_run(const struct plan *plan, struct gpu_device *device, const struct graph *graph,
               const struct scratch *scratch, struct error *error) {
    struct audit audit = {.device = device, .error = error};
    bool ok = watch(&audit, scratch->buffer) && watch(&audit, scratch->ring) && watch_graph(&audit, graph);
    for (size_t first = 0, end = 0; ok && first < plan->step_count; first = end) {
        while (end < plan->step_count && plan->steps[end].wave == plan->steps[first].wave) {
            end++;
        }
        for (size_t step = end; ok && step > first; step--) {
            ok = run_step(&audit, &plan->steps[step - 1]);
        }
    }
    for (size_t i = 0; i < audit.count; i++) {
        free(audit.snapshots[i].before);
        free(audit.snapshots[i].after);
    }
    free(audit.snapshots);
    return ok;
}

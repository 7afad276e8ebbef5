#include "runtime/executor.h"

#include "runtime/self_test.h"
#include "select/selector.h"

// SCORIA_TEST=small-memory divides the scratch limit and the arena by this.
#define SMALL_MEMORY_DIVISOR 1024
// The arena is reserved before llama.cpp's caches and compute buffers, so it takes at most this share of what
// is free. A smaller arena only costs barriers, until a node needs more temporaries than it holds.
#define FREE_MEMORY_SHARE 4

static uint64_t memory_divisor(const struct gpu_device *device) {
    return gpu_device_settings(device)->small_memory ? SMALL_MEMORY_DIVISOR : 1;
}

struct target device_dry_target(const struct gpu_device *device) {
    return (struct target){.caps = gpu_device_caps(device),
                           .scratch_limit = MAX_SCRATCH_BYTES / memory_divisor(device),
                           .denylist = denylist_now()};
}

static struct range arena_range(const struct executor *executor) {
    return executor->arena ? gpu_buffer_range(executor->arena) : (struct range){0};
}

static bool replace_arena(struct executor *executor, uint64_t bytes, struct error *error) {
    replay_clear(&executor->recordings);
    gpu_buffer_destroy(executor->arena);
    executor->arena =
        bytes ? gpu_buffer_create(executor->target.device, GPU_MEMORY_DEVICE, bytes, error) : NULL;
    return executor->arena != NULL;
}

bool executor_init(struct executor *executor, struct gpu_device *device, void (*release)(struct recording *),
                   struct error *error) {
    *executor = (struct executor){device_dry_target(device), .recordings.release = release};
    executor->target.device = device;
    executor->target.selector = selector_create(device, error);
    uint64_t free_bytes = 0, total_bytes = 0;
    gpu_device_memory(device, &free_bytes, &total_bytes);
    const uint64_t share = free_bytes / FREE_MEMORY_SHARE / GPU_BUFFER_ALIGNMENT * GPU_BUFFER_ALIGNMENT;
    replace_arena(executor, min_u64(ARENA_BYTES / memory_divisor(device), share), &(struct error){0});
    return executor->target.selector != NULL;
}

void executor_finish(struct executor *executor) {
    replay_clear(&executor->recordings);
    gpu_buffer_destroy(executor->arena);
    selector_destroy(executor->target.selector);
}

bool executor_compile(struct executor *executor, struct graph *graph, struct compile_options options,
                      struct plan *plan, struct error *error) {
    for (;;) {
        struct error cause = {0};
        options.arena = arena_range(executor);
        executor->target.denylist = denylist_now();
        const bool ok = compile(plan, graph, &executor->target, options, &cause) &&
                        self_test_plan(&executor->target, plan, &cause);
        const bool is_outdated = executor->target.denylist != denylist_now();
        if (ok && !is_outdated) {
            return true;
        }
        const uint64_t needed = plan->arena_bytes;
        plan_finish(plan);
        if (is_outdated) {
            continue;
        }
        if (needed <= options.arena.bytes) {
            return error_set(error, "%s", cause.text);
        }
        if (!replace_arena(executor, needed, error)) {
            return false;
        }
    }
}

struct gpu_span executor_locate(const struct executor *executor, const struct value *value) {
    const bool has_moved = ranges_overlap(arena_range(executor), value_range(value));
    struct gpu_buffer *buffer = has_moved ? executor->arena : value->storage->buffer;
    return (struct gpu_span){buffer, buffer ? value_address(value) - gpu_buffer_range(buffer).address : 0};
}

struct gpu_program *executor_record(const struct executor *executor, const struct plan *plan, size_t first,
                                    size_t count, bool timed, struct error *error) {
    struct gpu_launch *launches = malloc((count + 1) * sizeof *launches);
    if (!launches) {
        error_set(error, "out of host memory");
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        const struct step *step = &plan->steps[first + i];
        launches[i] = step_dispatch(plan, step)->launch;
        launches[i].after_barrier = i > 0 && step->level != step[-1].level;
    }
    struct gpu_program *program = gpu_program_create(executor->target.device, launches, count, timed, error);
    free(launches);
    return program;
}

bool executor_run_steps(const struct executor *executor, const struct plan *plan, size_t first, size_t count,
                        struct error *error) {
    struct gpu_program *program = executor_record(executor, plan, first, count, false, error);
    const bool ok = program && gpu_program_run(program, error);
    gpu_program_destroy(program);
    return ok;
}

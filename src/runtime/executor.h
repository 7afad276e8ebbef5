// What one stream needs to run graphs on a device: an arena, a selector and a replay cache. One thread at a
// time.
#pragma once

#include "compile/compile.h"
#include "runtime/replay.h"

struct executor {
    struct target target;
    struct gpu_buffer *arena; // NULL if the device had no room for one
    struct replay_cache recordings;
};

// A target for dry runs on this device, which need not be open.
struct target device_dry_target(const struct gpu_device *device);

// Reserves the arena, so that no graph finds the memory gone. Call executor_finish in either case.
bool executor_init(struct executor *executor, struct gpu_device *device, void (*release)(struct recording *),
                   struct error *error);
void executor_finish(struct executor *executor);

// Compiles for the executor's arena, whatever `options` has for one. On a device that was too full for a
// whole arena it may have to grow, which forgets every recording. Every kernel of the plan has passed its
// self-test. Call plan_finish in either case.
bool executor_compile(struct executor *executor, struct graph *graph, struct compile_options options,
                      struct plan *plan, struct error *error);

// Where a value of a compiled graph is.
struct gpu_span executor_locate(const struct executor *executor, const struct value *value);

// Records `count` of the plan's steps from `first` on, with a barrier wherever the level changes.
struct gpu_program *executor_record(const struct executor *executor, const struct plan *plan, size_t first,
                                    size_t count, bool timed, struct error *error);
// Records them, runs them once and waits.
bool executor_run_steps(const struct executor *executor, const struct plan *plan, size_t first, size_t count,
                        struct error *error);

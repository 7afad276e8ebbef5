#include "runtime/executor.h"

#include <stdatomic.h>

#include "base/log.h"
#include "base/os.h"
#include "debug/audit.h"
#include "debug/profile.h"
#include "debug/verify.h"
#include "graph/waves.h"
#include "plugin/fingerprint.h"
#include "plugin/signature.h"
#include "runtime/fallback.h"

// A model that is partly on the CPU has a graph for each layer.
#define MAX_RECORDINGS 256
#define MAX_RECORDED_STEPS 32768
// A growing context leaves a trail of graphs that never come again.
#define STALE_RUNS (4ULL * MAX_RECORDINGS)

struct recording {
    struct gpu_program *program; // NULL for a free slot
    struct profile *profile;
    struct signature signature;
    struct fingerprint fingerprint; // of the graph that ran it last
    uint64_t last_used;
    size_t step_count;
};

struct executor {
    struct gpu_device *device;
    struct scratch scratch;
    struct recording recordings[MAX_RECORDINGS];
    size_t recorded_steps;
    uint64_t clock;
    unsigned number;    // among the streams of the process
    ggml_backend_t cpu; // opened when it is first needed
    bool warned_of[GGML_OP_COUNT];
    struct verifier verifier;
};

static void forget(struct executor *executor, struct recording *recording) {
    gpu_program_destroy(recording->program);
    profile_print_and_destroy(recording->profile);
    fingerprint_finish(&recording->fingerprint);
    executor->recorded_steps -= recording->step_count;
    *recording = (struct recording){0};
}

static void forget_all(struct executor *executor) {
    for (size_t i = 0; i < MAX_RECORDINGS; i++) {
        forget(executor, &executor->recordings[i]);
    }
}

// Forgets the least recently used recordings until there is room and none is stale.
static struct recording *free_slot(struct executor *executor, size_t step_count) {
    for (;;) {
        struct recording *vacant = NULL;
        struct recording *oldest = NULL;
        for (struct recording *slot = executor->recordings; slot < executor->recordings + MAX_RECORDINGS;
             slot++) {
            if (!slot->program) {
                vacant = vacant ? vacant : slot;
            } else if (!oldest || slot->last_used < oldest->last_used) {
                oldest = slot;
            }
        }
        const bool has_room = vacant && executor->recorded_steps + step_count <= MAX_RECORDED_STEPS;
        if (!oldest || (has_room && executor->clock - oldest->last_used < STALE_RUNS)) {
            return vacant;
        }
        forget(executor, oldest);
    }
}

static struct recording *find_unchanged(struct executor *executor, const struct graph *graph,
                                        enum fingerprint_match *match) {
    for (struct recording *slot = executor->recordings; slot < executor->recordings + MAX_RECORDINGS;
         slot++) {
        *match = fingerprint_compare(&slot->fingerprint, graph);
        if (*match != FINGERPRINT_DIFFERS) {
            return slot;
        }
    }
    return NULL;
}

static struct recording *find_equal(struct executor *executor, struct signature signature) {
    for (struct recording *slot = executor->recordings; slot < executor->recordings + MAX_RECORDINGS;
         slot++) {
        if (slot->program && memcmp(&slot->signature, &signature, sizeof signature) == 0) {
            return slot;
        }
    }
    return NULL;
}

static bool build_plan(struct executor *executor, const struct graph *graph, struct plan *plan,
                       struct error *error) {
    const struct scratch before = executor->scratch;
    const uint64_t bytes_before = scratch_bytes(&before);
    const bool built = plan_build(plan, executor->device, graph, &executor->scratch, error);
    if (executor->scratch.node_reserve != before.node_reserve ||
        scratch_bytes(&executor->scratch) != bytes_before) {
        forget_all(executor);
    }
    return built;
}

// Gives back all of the stream's memory, and plans with no more than the graph needs.
static bool build_minimal_plan(struct executor *executor, const struct graph *graph, struct plan *plan,
                               struct error *error) {
    forget_all(executor);
    scratch_finish(&executor->scratch);
    executor->scratch.is_minimal = true;
    *error = (struct error){0};
    const bool built = build_plan(executor, graph, plan, error);
    executor->scratch.is_minimal = false;
    return built;
}

static bool plan_steps(struct executor *executor, const struct graph *graph, struct plan *plan,
                       struct error *error) {
    const uint64_t failed_before = gpu_failed_allocations(executor->device);
    const bool built = build_plan(executor, graph, plan, error) ||
                       (gpu_failed_allocations(executor->device) > failed_before &&
                        build_minimal_plan(executor, graph, plan, error));
    const struct settings *settings = gpu_device_settings(executor->device);
    return built && waves_order(plan, settings->serial || settings->verify, error);
}

static struct recording *record(struct executor *executor, const struct graph *graph,
                                struct signature signature, struct error *error) {
    const bool timed = gpu_device_settings(executor->device)->profile;
    struct plan plan;
    struct gpu_program *program =
        plan_steps(executor, graph, &plan, error)
            ? steps_record(executor->device, plan.steps, plan.step_count, timed, error)
            : NULL;
    struct recording *recording = program ? free_slot(executor, plan.step_count) : NULL;
    if (recording) {
        *recording = (struct recording){
            .program = program,
            .profile = timed ? profile_create(&plan, scratch_bytes(&executor->scratch)) : NULL,
            .signature = signature,
            .step_count = plan.step_count};
        executor->recorded_steps += plan.step_count;
    }
    plan_finish(&plan);
    return recording;
}

static bool open_cpu(struct executor *executor, struct error *error) {
    executor->cpu = executor->cpu ? executor->cpu : cpu_open((os_processor_count() + 1) / 2, error);
    return executor->cpu != NULL;
}

static bool run_stepwise(struct executor *executor, const struct graph *graph, struct error *error) {
    struct plan plan;
    bool ok = plan_steps(executor, graph, &plan, error);
    if (gpu_device_settings(executor->device)->verify) {
        const struct memory_map map = {executor->device, &plan.relocation.graph, executor->scratch.ring};
        ok = ok && open_cpu(executor, error) &&
             verify_run(&executor->verifier, &plan, &map, executor->cpu, error);
    } else {
        ok = ok && audit_run(&plan, executor->device, graph, &executor->scratch, error);
    }
    plan_finish(&plan);
    return ok;
}

static bool profile_run(struct executor *executor, struct recording *recording, struct error *error) {
    const char *path = gpu_device_settings(executor->device)->trace_path;
    return profile_add_run(recording->profile, recording->program, error) &&
           (!*path || profile_trace_run(recording->profile, path, executor->number, error));
}

static bool replay(struct executor *executor, struct recording *recording, struct error *error) {
    recording->last_used = ++executor->clock;
    return gpu_program_run(recording->program, error) &&
           (!recording->profile || profile_run(executor, recording, error));
}

// A declined node fails it before anything has run.
static bool run_on_device(struct executor *executor, const struct graph *graph, struct error *error) {
    const struct settings *settings = gpu_device_settings(executor->device);
    if (settings->audit || settings->verify) {
        return run_stepwise(executor, graph, error);
    }
    const struct signature signature = signature_of(graph);
    struct recording *recording = settings->serial ? NULL : find_equal(executor, signature);
    recording = recording ? recording : record(executor, graph, signature, error);
    if (!recording || !replay(executor, recording, error)) {
        return false;
    }
    if (!settings->serial) {
        fingerprint_take(&recording->fingerprint, graph); // while the device works
    }
    return true;
}

static bool run_on_cpu(struct executor *executor, const struct graph *graph, const struct ggml_tensor *node,
                       const struct builder *declined, struct error *error) {
    struct error cause = {0};
    const bool ok = !declined->has_unknown_mode && open_cpu(executor, &cause) &&
                    fallback_compute(executor->device, graph, node, executor->cpu, &cause);
    if (ok && !executor->warned_of[node->op]) {
        executor->warned_of[node->op] = true;
        log_line(LOG_WARNING, "%s '%s' is declined, so it and others like it run on the CPU: %s",
                 tensor_op_name(node), node->name, declined->reason.text);
    }
    return ok || error_set(error, "%s '%s' is declined: %s%s%s", tensor_op_name(node), node->name,
                           declined->reason.text, error_is_set(&cause) ? "; " : "", cause.text);
}

// The number of nodes if there is none.
static int next_declined(struct builder *builder, const struct graph *graph, int node) {
    while (node < graph->node_count &&
           (!node_runs(graph->nodes[node]) || draft_node(builder, graph->nodes[node]))) {
        node++;
    }
    return node;
}

// An RPC server runs graphs without asking what the device accepts, and the scheduler has nowhere else to run
// a node that writes into the device's memory.
static bool run_anywhere(struct executor *executor, const struct graph *graph, struct error *error) {
    if (run_on_device(executor, graph, error)) {
        return true;
    }
    struct builder builder = draft_dry_planner(executor->device);
    if (next_declined(&builder, graph, 0) == graph->node_count) {
        return false;
    }
    *error = (struct error){0};
    bool ok = true;
    for (int first = 0, end = 0; ok && first < graph->node_count; first = end + 1) {
        end = next_declined(&builder, graph, first);
        const struct graph part = graph_part(graph, first, end);
        ok = (end == first || run_on_device(executor, &part, error)) &&
             (end == graph->node_count || run_on_cpu(executor, graph, graph->nodes[end], &builder, error));
    }
    return ok && gpu_check(executor->device, error);
}

bool executor_run(struct executor *executor, const struct graph *graph, struct error *error) {
    enum fingerprint_match match = FINGERPRINT_DIFFERS;
    struct recording *recording = find_unchanged(executor, graph, &match);
    if (match == FINGERPRINT_DIFFERS) {
        return run_anywhere(executor, graph, error);
    }
    return replay(executor, recording, error) &&
           (match == FINGERPRINT_MATCHES || fingerprint_confirm(&recording->fingerprint, graph) ||
            error_set(error, "a tensor's op, sources, layout or address changed after the scheduler had "
                             "allocated its graph; call ggml_backend_sched_reset after such a change"));
}

struct executor *executor_create(struct gpu_device *device) {
    static atomic_uint count;
    struct executor *executor = calloc(1, sizeof *executor);
    if (executor) {
        executor->device = device;
        executor->number = ++count;
    }
    return executor;
}

void executor_destroy(struct executor *executor) {
    forget_all(executor);
    verify_print_table(&executor->verifier);
    ggml_backend_free(executor->cpu);
    scratch_finish(&executor->scratch);
    free(executor);
}

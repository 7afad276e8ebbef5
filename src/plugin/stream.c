#include "plugin/stream.h"

#include "base/log.h"
#include "base/os.h"
#include "debug/audit.h"
#include "debug/profile.h"
#include "plugin/fingerprint.h"
#include "plugin/import.h"
#include "plugin/modes.h"
#include "plugin/parts.h"
#include "plugin/plugin.h"
#include "plugin/signature.h"
#include "plugin/used_kernels.h"
#include "runtime/fallback.h"

struct recorded_graph {
    struct recording recording;     // first, so that the cache's pointer is ours
    struct fingerprint fingerprint; // of the graph that ran it last
    struct profile *profile;
};

static void release(struct recording *recording) {
    struct recorded_graph *recorded = (struct recorded_graph *)recording;
    profile_print_and_destroy(recorded->profile);
    fingerprint_finish(&recorded->fingerprint);
    free(recorded);
}

bool stream_init(struct stream *stream, struct gpu_device *device, struct error *error) {
    static atomic_uint count;
    *stream = (struct stream){.number = ++count};
    return executor_init(&stream->executor, device, release, error);
}

void stream_finish(struct stream *stream) {
    executor_finish(&stream->executor);
    verify_print_table(&stream->verifier);
    ggml_backend_free(stream->cpu);
}

static struct gpu_device *gpu_of(const struct stream *stream) {
    return stream->executor.target.device;
}

static const struct settings *settings_of(const struct stream *stream) {
    return gpu_device_settings(gpu_of(stream));
}

static bool open_cpu(struct stream *stream, struct error *error) {
    stream->cpu = stream->cpu ? stream->cpu : cpu_open((os_processor_count() + 1) / 2, error);
    return stream->cpu != NULL;
}

static bool compile_graph(struct stream *stream, struct graph *graph, struct plan *plan,
                          struct error *error) {
    const bool optimises = !settings_of(stream)->serial;
    const struct compile_options options = {
        .fuses = optimises, .simplifies = optimises, .reorders = optimises};
    return executor_compile(&stream->executor, graph, options, plan, error);
}

static bool run_stepwise(struct stream *stream, const struct ggml_cgraph *source, struct error *error) {
    const struct settings *settings = settings_of(stream);
    struct graph graph;
    struct plan plan = {0};
    bool ok = graph_import(&graph, source, gpu_of(stream), error);
    if (settings->verify) {
        ok = ok && open_cpu(stream, error) &&
             verify_run(&stream->verifier, &stream->executor, &graph, !settings->serial, stream->cpu, error);
    } else {
        ok = ok && compile_graph(stream, &graph, &plan, error) && audit_run(&stream->executor, &plan, error);
    }
    plan_finish(&plan);
    graph_finish(&graph);
    return ok;
}

static struct recorded_graph *record_plan(struct stream *stream, const struct plan *plan,
                                          struct signature signature, struct error *error) {
    const bool timed = settings_of(stream)->profile;
    struct recorded_graph *recorded = malloc(sizeof *recorded);
    struct gpu_program *program =
        recorded ? executor_record(&stream->executor, plan, 0, plan->step_count, timed, error) : NULL;
    if (!program) {
        free(recorded);
        error_set(error, "out of host memory");
        return NULL;
    }
    *recorded = (struct recorded_graph){{signature, program, plan->step_count},
                                        .profile = timed ? profile_create(plan) : NULL};
    used_kernels_add(plan);
    replay_add(&stream->executor.recordings, &recorded->recording);
    return recorded;
}

static struct recorded_graph *record(struct stream *stream, const struct ggml_cgraph *source, bool has_sequel,
                                     struct signature signature, struct error *error) {
    struct graph graph;
    struct plan plan = {0};
    const double started = os_seconds();
    const bool ok = graph_import_part(&graph, source, has_sequel, gpu_of(stream), error) &&
                    compile_graph(stream, &graph, &plan, error);
    const double planned = os_seconds();
    struct recorded_graph *recorded = ok ? record_plan(stream, &plan, signature, error) : NULL;
    if (recorded) {
        log_line(LOG_DEBUG, "a new graph of %d nodes took %.1f ms to plan and %.1f ms to record",
                 graph.node_count, 1e3 * (planned - started), 1e3 * (os_seconds() - planned));
    }
    plan_finish(&plan);
    graph_finish(&graph);
    return recorded;
}

static bool profile_run(const struct stream *stream, struct recorded_graph *recorded, struct error *error) {
    const char *path = settings_of(stream)->trace_path;
    return profile_add_run(recorded->profile, recorded->recording.program, error) &&
           (!*path || profile_trace_run(recorded->profile, path, stream->number, error));
}

static bool replay(struct stream *stream, struct recorded_graph *recorded, struct error *error) {
    return replay_run(&stream->executor.recordings, &recorded->recording, error) &&
           (!recorded->profile || profile_run(stream, recorded, error));
}

// A declined node fails it before anything has run.
static bool run_on_device(struct stream *stream, const struct ggml_cgraph *graph, bool has_sequel,
                          struct error *error) {
    const struct settings *settings = settings_of(stream);
    if (settings->audit || settings->verify) {
        return run_stepwise(stream, graph, error);
    }
    struct replay_cache *cache = &stream->executor.recordings;
    struct signature signature = signature_of(graph);
    signature.halves[1] ^= has_sequel;
    struct recorded_graph *recorded =
        settings->serial ? NULL : (struct recorded_graph *)replay_find(cache, signature);
    recorded = recorded ? recorded : record(stream, graph, has_sequel, signature, error);
    if (!recorded || !replay(stream, recorded, error)) {
        return false;
    }
    if (!settings->serial && graph->uid) {
        fingerprint_take(&recorded->fingerprint, graph); // while the device works
        replay_set_uid(cache, &recorded->recording, graph->uid);
    }
    return true;
}

static bool run_on_cpu(struct stream *stream, const struct ggml_tensor *node, const struct builder *declined,
                       struct error *error) {
    struct gpu_span spans[FALLBACK_OPERANDS] = {0};
    for (int i = 0; i < FALLBACK_OPERANDS; i++) {
        const struct ggml_tensor *operand = i < GGML_MAX_SRC ? node->src[i] : node;
        spans[i] = operand ? tensor_span(gpu_of(stream), operand, 0) : spans[i];
    }
    struct error cause = {0};
    const bool ok = !declined->has_unknown_mode && open_cpu(stream, &cause) &&
                    fallback_compute(gpu_of(stream), node, spans, stream->cpu, &cause);
    if (ok && !stream->warned_of[tensor_op(node)]) {
        stream->warned_of[tensor_op(node)] = true;
        log_line(LOG_WARNING, "%s '%s' is declined, so it and others like it run on the CPU: %s",
                 tensor_op_name(node), node->name, declined->reason.text);
    }
    return ok || error_set(error, "%s '%s' is declined: %s%s%s", tensor_op_name(node), node->name,
                           declined->reason.text, error_is_set(&cause) ? "; " : "", cause.text);
}

// The number of nodes if there is none. Otherwise `declined` says why.
static int next_declined(const struct stream *stream, const struct target *target,
                         const struct ggml_cgraph *graph, int node, struct builder *declined) {
    for (; node < graph->n_nodes; node++) {
        *declined = (struct builder){target};
        if (tensor_runs(graph->nodes[node]) &&
            !tensor_is_accepted(declined, graph->nodes[node], gpu_of(stream))) {
            break;
        }
    }
    return node;
}

// Only the whole graph keeps its uid.
static struct ggml_cgraph part_of(const struct ggml_cgraph *graph, int first, int end) {
    struct ggml_cgraph part = *graph;
    part.nodes += first;
    part.n_nodes = end - first;
    part.uid = part.n_nodes == graph->n_nodes ? graph->uid : 0;
    return part;
}

// An RPC server runs graphs without asking what the device accepts, and the scheduler has nowhere else to run
// a node that writes into the device's memory. A part may have a node whose kernel fails its self-test only
// now, so this recurses: one level for each kernel that has newly failed.
static bool run_anywhere(struct stream *stream, const struct ggml_cgraph *graph, bool has_sequel,
                         struct error *error) {
    if (run_on_device(stream, graph, has_sequel, error)) {
        return true;
    }
    const struct target target = device_dry_target(gpu_of(stream));
    struct builder declined;
    if (next_declined(stream, &target, graph, 0, &declined) == graph->n_nodes) {
        return false;
    }
    *error = (struct error){0};
    bool ok = true;
    for (int first = 0, end = 0; ok && first < graph->n_nodes; first = end + 1) {
        end = next_declined(stream, &target, graph, first, &declined);
        const struct ggml_cgraph part = part_of(graph, first, end);
        ok = (end == first || run_anywhere(stream, &part, false, error)) &&
             (end == graph->n_nodes || run_on_cpu(stream, graph->nodes[end], &declined, error));
    }
    return ok && gpu_check(gpu_of(stream), error);
}

// The debugging tools report on whole graphs.
static bool run_in_parts(struct stream *stream, const struct ggml_cgraph *graph, struct error *error) {
    const struct settings *settings = settings_of(stream);
    const bool stays_whole = settings->profile || settings->verify || settings->audit;
    bool ok = true;
    for (int first = 0, end = 0; ok && first < graph->n_nodes; first = end) {
        end = stays_whole ? graph->n_nodes : part_end(graph, first);
        const struct ggml_cgraph part = part_of(graph, first, end);
        ok = run_anywhere(stream, &part, end < graph->n_nodes, error);
    }
    return ok;
}

bool stream_run(struct stream *stream, const struct ggml_cgraph *graph, struct error *error) {
    struct recorded_graph *recorded =
        (struct recorded_graph *)replay_find_uid(&stream->executor.recordings, graph->uid);
    const enum fingerprint_match match =
        recorded ? fingerprint_compare(&recorded->fingerprint, graph) : FINGERPRINT_DIFFERS;
    if (match == FINGERPRINT_DIFFERS) {
        return run_in_parts(stream, graph, error);
    }
    return replay(stream, recorded, error) &&
           (match == FINGERPRINT_MATCHES || fingerprint_confirm(&recorded->fingerprint, graph) ||
            error_set(error, "a tensor's op, sources, layout or address changed after the scheduler had "
                             "allocated its graph; call ggml_backend_sched_reset after such a change"));
}

#include "graph/executor.h"

#include "graph/audit.h"
#include "graph/profile.h"
#include "graph/waves.h"

// A model that is partly on the CPU has a graph for each layer.
#define MAX_RECORDINGS 256
#define MAX_RECORDED_STEPS 32768
// A growing context leaves a trail of graphs that never come again.
#define STALE_RUNS (4ULL * MAX_RECORDINGS)

// Everything that a plan depends on, hashed twice over.
struct signature {
    uint64_t halves[2];
};

struct recording {
    struct gpu_program *program; // NULL for a free slot
    struct profile *profile;
    struct signature signature;
    uint64_t uid, last_used;
    size_t step_count;
};

struct executor {
    struct gpu_device *device;
    struct scratch scratch;
    struct recording recordings[MAX_RECORDINGS];
    size_t recorded_steps;
    uint64_t clock;
};

static void sign(struct signature *signature, uint64_t word) {
    signature->halves[0] = hash_mix(signature->halves[0], word);
    signature->halves[1] = hash_mix(signature->halves[1] + signature->halves[0], ~word);
}

// Addresses alone do not tell which node feeds which, since memory is reused. Where a source lies in the
// host's memory, relative to its reader, does.
static struct signature signature_of(const struct graph *graph) {
    struct signature signature = {{(uint64_t)graph->node_count, graph->is_observed}};
    for (int i = 0; i < graph->node_count; i++) {
        const struct ggml_tensor *node = graph->nodes[i];
        uint64_t words[NODE_WORDS / 2];
        memcpy(words, node->op_params, sizeof words);
        for (size_t word = 0; word < COUNT_OF(words); word++) {
            sign(&signature, words[word]);
        }
        sign(&signature, (uint64_t)node->op << 32 | (uint32_t)node->flags);
        sign(&signature, (uint64_t)graph->use_count(graph, i) << 1 | (node->view_src != NULL));
        sign(&signature, tensor_hash_layout(tensor_address(node), node));
        sign(&signature, (uintptr_t)node - (uintptr_t)graph->nodes[0]);
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            const struct ggml_tensor *source = node->src[slot];
            if (source) {
                sign(&signature,
                     tensor_hash_layout(hash_mix((uint64_t)slot, tensor_address(source)), source));
                sign(&signature, (uintptr_t)source - (uintptr_t)node);
            }
        }
    }
    return signature;
}

static void forget(struct executor *executor, struct recording *recording) {
    gpu_program_destroy(recording->program);
    profile_print_and_destroy(recording->profile);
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

static struct recording *find(struct executor *executor, const struct graph *graph,
                              struct signature *signature) {
    struct recording *const end = executor->recordings + MAX_RECORDINGS;
    for (struct recording *slot = executor->recordings; graph->uid && slot < end; slot++) {
        if (slot->uid == graph->uid) {
            return slot;
        }
    }
    *signature = signature_of(graph);
    for (struct recording *slot = executor->recordings; slot < end; slot++) {
        if (slot->program && memcmp(&slot->signature, signature, sizeof *signature) == 0) {
            return slot;
        }
    }
    return NULL;
}

static bool plan_waves(struct executor *executor, const struct graph *graph, struct plan *plan,
                       struct error *error) {
    const struct scratch before = executor->scratch;
    const uint64_t bytes_before = scratch_bytes(&before);
    const bool built = plan_build(plan, executor->device, graph, &executor->scratch, error);
    if (!built || executor->scratch.node_reserve != before.node_reserve ||
        scratch_bytes(&executor->scratch) != bytes_before) {
        forget_all(executor);
    }
    return built && waves_order(plan, gpu_device_settings(executor->device)->serial, error);
}

static struct recording *record(struct executor *executor, const struct graph *graph,
                                struct signature signature, struct error *error) {
    const bool timed = gpu_device_settings(executor->device)->profile;
    struct plan plan;
    struct gpu_program *program =
        plan_waves(executor, graph, &plan, error)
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

static bool run_audited(struct executor *executor, const struct graph *graph, struct error *error) {
    struct plan plan;
    const bool ok = plan_waves(executor, graph, &plan, error) &&
                    audit_run(&plan, executor->device, graph, &executor->scratch, error);
    plan_finish(&plan);
    return ok;
}

bool executor_run(struct executor *executor, const struct graph *graph, struct error *error) {
    const struct settings *settings = gpu_device_settings(executor->device);
    if (settings->audit) {
        return run_audited(executor, graph, error);
    }
    struct signature signature = {{0}};
    struct recording *recording = settings->serial ? NULL : find(executor, graph, &signature);
    recording = recording ? recording : record(executor, graph, signature, error);
    if (!recording) {
        return false;
    }
    recording->uid = graph->uid;
    recording->last_used = ++executor->clock;
    return gpu_program_run(recording->program, error) &&
           (!recording->profile || profile_add_run(recording->profile, recording->program, error));
}

struct executor *executor_create(struct gpu_device *device) {
    struct executor *executor = calloc(1, sizeof *executor);
    if (executor) {
        executor->device = device;
    }
    return executor;
}

void executor_destroy(struct executor *executor) {
    forget_all(executor);
    scratch_finish(&executor->scratch);
    free(executor);
}

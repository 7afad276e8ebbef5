#include "runtime/meaning.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>

#include "abi/release.h"
#include "base/log.h"
#include "base/text.h"
#include "cases/case.h"
#include "cases/float64.h"
#include "cases/node_case.h"
#include "runtime/executor.h"
#include "runtime/sample.h"
#include "select/tuning_cache.h"

// NMSE. The CPU's GELU goes through a table of f16, and nothing else of these samples rounds as much.
#define TOLERANCE 2e-6
#define REMEMBERED 4096

enum verdict { VERDICT_UNKNOWN, VERDICT_SAME, VERDICT_DIFFERENT };
static const char *const verdict_names[] = {"", "same", "different"};

// supports_op asks about every node of every new graph. An entry is a hash with the verdict in its low bits.
static _Atomic uint64_t remembered[REMEMBERED];

static _Atomic uint64_t *entry_of(uint64_t id) {
    size_t slot = (id >> 2) % REMEMBERED;
    for (int tries = 0; tries < 8 && remembered[slot] && (remembered[slot] ^ id) >> 2; tries++) {
        slot = (slot + 1) % REMEMBERED;
    }
    return &remembered[slot];
}

struct trial {
    struct target target;
    struct sample sample;
    struct node_case host;
    ggml_backend_t cpu;
    struct code code; // these three only where float64 does not cover the op
    struct gpu_buffer *memory;
    struct gpu_program *program;
};

// Returns the bytes of the sample and of the temporaries after it, or 0 on failure.
static uint64_t emit_at(struct trial *trial, uint64_t address, struct error *error) {
    trial->host.memory = (struct range){address, sample_place(&trial->sample, address)};
    trial->code.dispatch_count = trial->code.temporaries_taken = 0;
    code_place_temporaries(&trial->code, address + trial->host.memory.bytes);
    struct builder builder = {&trial->target, &trial->code};
    return lower_node(&builder, &trial->sample.node) ? trial->host.memory.bytes + builder.scratch_bytes
                                                     : error_set(error, "%s", builder.reason.text);
}

static bool record(struct trial *trial, struct gpu_device *device, struct error *error) {
    trial->target.device = device;
    const uint64_t bytes = gpu_device_open(device, error) ? emit_at(trial, window_address(0), error) : 0;
    trial->memory = bytes ? gpu_buffer_create(device, GPU_MEMORY_DEVICE, bytes, error) : NULL;
    if (trial->memory && emit_at(trial, gpu_buffer_range(trial->memory).address, error)) {
        trial->program = code_record(&trial->code, device, error);
    }
    return trial->program != NULL;
}

static bool compute_on_device(const struct trial *trial, struct error *error) {
    const struct gpu_span memory = {trial->memory, 0};
    const struct node_case *host = &trial->host;
    gpu_upload(memory, host->before, host->memory.bytes);
    return gpu_program_run(trial->program, error) &&
           (gpu_download(host->actual, memory, host->memory.bytes) || gpu_check(trial->target.device, error));
}

// NaN on failure.
static double measure(struct trial *trial, uint64_t seed, struct error *error) {
    const struct node *node = &trial->sample.node;
    struct node_case *host = &trial->host;
    if (!node_case_fill(host, node, 1, seed)) {
        return NAN;
    }
    memcpy(host->actual, host->before, host->memory.bytes);
    struct node_tensors ours, theirs;
    node_case_tensors(host, host->actual, node, &ours);
    node_case_tensors(host, host->expected, node, &theirs);
    const bool ok =
        (trial->program ? compute_on_device(trial, error) : float64_compute(&ours.result, error)) &&
        cpu_compute_as_given(trial->cpu, &theirs.result, error);
    return ok ? node_case_distance(&theirs, &ours) : NAN;
}

// By chance a sum may cancel, or a value fall at a step, so one seed that agrees is enough.
static enum verdict compare(struct trial *trial, struct error *error) {
    const bool has_memory = node_case_allocate(&trial->host);
    for (int seed = 0; seed < SELF_TEST_SEEDS; seed++) {
        const double distance = has_memory ? measure(trial, seed, error) : NAN;
        log_line(LOG_DEBUG, "%s has an NMSE of %.2g from ggml %s's CPU backend",
                 trial->sample.node.description, distance, ggml_version());
        if (isnan(distance)) {
            error_set(error, "out of host memory");
            return VERDICT_UNKNOWN;
        }
        if (distance <= TOLERANCE) {
            return VERDICT_SAME;
        }
    }
    return VERDICT_DIFFERENT;
}

static enum verdict try_sample(struct gpu_device *device, const struct node *node, struct error *error) {
    struct trial trial = {device_dry_target(device)};
    bool ok = sample_init(&trial.sample, node, &trial.target, error) && (trial.cpu = cpu_open(1, error));
    if (ok) {
        trial.host.memory = (struct range){0, sample_place(&trial.sample, 0)};
        ok = float64_covers(&trial.sample.original) || record(&trial, device, error);
    }
    const enum verdict verdict = ok ? compare(&trial, error) : VERDICT_UNKNOWN;
    free(trial.host.before);
    gpu_program_destroy(trial.program);
    gpu_buffer_destroy(trial.memory);
    code_finish(&trial.code);
    ggml_backend_free(trial.cpu);
    return verdict;
}

static enum verdict find_verdict(struct gpu_device *device, const struct node *node, uint64_t mode,
                                 struct error *error) {
    const struct gpu_caps *caps = gpu_device_caps(device);
    char key[TUNING_KEY_BYTES], value[TUNING_VALUE_BYTES];
    TEXT_FORMAT(key, "meaning:%s:%016" PRIx64 ":%016" PRIx64, op_name(node->op), mode, release_identity());
    if (tuning_cache_find(caps, key, value)) {
        return strcmp(value, verdict_names[VERDICT_SAME]) == 0 ? VERDICT_SAME : VERDICT_DIFFERENT;
    }
    const enum verdict verdict = try_sample(device, node, error);
    if (verdict != VERDICT_UNKNOWN) {
        tuning_cache_store(caps, key, verdict_names[verdict]);
    }
    return verdict;
}

// Once for each op, and for each function of UNARY and GLU.
static void warn(const struct node *node) {
    static uint64_t warned_of[OP_COUNT];
    const uint64_t bit = 1ULL << (node->op == OP_UNARY || node->op == OP_GLU ? node->words[0] % 64 : 0);
    if (!(warned_of[node->op] & bit)) {
        log_line(LOG_WARNING, "%s is declined, since ggml %s's CPU backend computes it differently",
                 node->description, ggml_version());
    }
    warned_of[node->op] |= bit;
}

bool meaning_holds(struct gpu_device *device, const struct node *node, uint64_t mode, struct error *reason) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const uint64_t id = hash_mix(mode, gpu_device_caps(device)->identity) << 2, entry = *entry_of(id);
    enum verdict verdict = (entry ^ id) >> 2 ? VERDICT_UNKNOWN : entry & 3;
    struct error cause;
    cause.text[0] = '\0';
    if (verdict == VERDICT_UNKNOWN) {
        pthread_mutex_lock(&lock);
        verdict = find_verdict(device, node, mode, &cause);
        *entry_of(id) = id | verdict;
        if (verdict == VERDICT_DIFFERENT) {
            warn(node);
        }
        pthread_mutex_unlock(&lock);
    }
    if (verdict == VERDICT_UNKNOWN) {
        return error_set(reason, "it cannot be compared with ggml %s's CPU backend: %s", ggml_version(),
                         cause.text);
    }
    return verdict == VERDICT_SAME ||
           error_set(reason, "ggml %s's CPU backend computes it differently", ggml_version());
}

#include "select/case_run.h"

#include <math.h>

#include "base/os.h"
#include "select/evict.h"
#include "shaders.h"

#define SEED 1
#define MAX_ROUNDS 4
#define ENOUGH_SECONDS 0.02 // for one ranking, once every candidate has run twice
#define EXHAUSTIVE_FACTOR 5 // of both
// An idle GPU lowers its clocks within two seconds, and raises them after a few tenths of a second of work.
#define WAKING_SECONDS 0.4
#define AWAKE_SECONDS 1.5

// A run that has been given memory and recorded. The buffers are those of a struct case_memory.
struct placed {
    struct gpu_buffer *memory;
    uint64_t bytes; // that the run uses of it
    struct gpu_program *program;
    struct gpu_buffer *filler; // if set, each candidate follows a launch that reads it
};

static const struct target *target_of(const struct case_run *run) {
    return run->tensors.builder.target;
}

struct case_run *case_run_create(const struct target *target, const struct family *family,
                                 struct error *error) {
    struct case_run *run = calloc(1, sizeof *run);
    if (!run) {
        error_set(error, "out of host memory");
        return NULL;
    }
    run->family = family;
    run->tensors.builder.target = target;
    run->tensors.memory.address = window_address(0);
    run->code.first_window = 1;
    run->problem = calloc(1, family->problem_bytes);
    run->candidates = calloc(family->variant_count, sizeof *run->candidates);
    if (!case_init(&run->tensors.seeded, SEED, error) || !run->problem || !run->candidates) {
        error_set(error, "out of host memory");
        case_run_destroy(run);
        return NULL;
    }
    return run;
}

void case_run_destroy(struct case_run *run) {
    if (!run) {
        return;
    }
    for (size_t i = 0; run->candidates && i < run->candidate_count; i++) {
        free(run->candidates[i].config);
    }
    code_finish(&run->code);
    case_finish(&run->tensors.seeded);
    free(run->candidates);
    free(run->problem);
    free(run);
}

static bool emit(struct case_run *run, struct candidate *candidate, struct error *error) {
    struct builder builder = {target_of(run), &run->code, .reason = run->tensors.builder.reason};
    candidate->first_dispatch = run->code.dispatch_count;
    if (!error_is_set(&builder.reason)) {
        candidate->variant->emit(&builder, run->problem, candidate->config);
    }
    candidate->dispatch_count = run->code.dispatch_count - candidate->first_dispatch;
    return !error_is_set(&builder.reason) || error_set(error, "%s", builder.reason.text);
}

bool case_run_add(struct case_run *run, const struct variant *variant, const void *config,
                  struct error *error) {
    struct candidate *candidate = &run->candidates[run->candidate_count];
    *candidate = (struct candidate){variant, malloc(run->family->config_bytes), .seconds = INFINITY};
    if (!candidate->config) {
        return error_set(error, "out of host memory");
    }
    run->candidate_count++;
    memcpy(candidate->config, config, run->family->config_bytes);
    return emit(run, candidate, error);
}

// Returns the end of what it has written.
static struct gpu_launch *copy_launches(struct gpu_launch *launches, const struct case_run *run,
                                        const struct candidate *candidates, size_t count) {
    for (const struct candidate *candidate = candidates; candidate < candidates + count; candidate++) {
        code_list_launches(&run->code, candidate->first_dispatch, candidate->dispatch_count, launches);
        launches += candidate->dispatch_count;
    }
    return launches;
}

void case_runs_compile(struct case_run *const runs[], size_t count) {
    size_t launch_count = 0;
    for (size_t i = 0; i < count; i++) {
        launch_count += runs[i]->code.dispatch_count;
    }
    struct gpu_launch *launches = launch_count ? malloc(launch_count * sizeof *launches) : NULL,
                      *end = launches;
    if (!launches) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        end = copy_launches(end, runs[i], runs[i]->candidates, runs[i]->candidate_count);
    }
    gpu_compile(target_of(runs[0])->device, launches, (size_t)(end - launches), &(struct error){0});
    free(launches);
}

enum gpu_compilation case_run_compile_candidate(const struct case_run *run, const struct candidate *candidate,
                                                struct error *error) {
    enum gpu_compilation result = GPU_COMPILED;
    for (size_t i = 0; result == GPU_COMPILED && i < candidate->dispatch_count; i++) {
        result = gpu_compile(target_of(run)->device,
                             &run->code.dispatches[candidate->first_dispatch + i].launch, 1, error);
    }
    return result;
}

// Emits every candidate again with the memory at `address`. Their temporaries share the bytes that follow the
// case's tensors. Returns the bytes in all, or 0 on failure.
static uint64_t emit_at(struct case_run *run, uint64_t address, struct error *error) {
    struct code *code = &run->code;
    uint64_t most_bytes = 0;
    run->tensors.memory.address = address;
    code->dispatch_count = 0;
    for (struct candidate *candidate = run->candidates; candidate < run->candidates + run->candidate_count;
         candidate++) {
        code->temporary_count = code->temporaries_taken = 0;
        if (!emit(run, candidate, error)) {
            return 0;
        }
        const uint64_t tensor_bytes = run->tensors.memory.bytes;
        const uint64_t bytes = tensor_bytes + code_place_temporaries(code, address + tensor_bytes);
        code->dispatch_count = candidate->first_dispatch;
        code->temporaries_taken = 0;
        if (!emit(run, candidate, error)) {
            return 0;
        }
        most_bytes = max_u64(most_bytes, bytes);
    }
    return most_bytes;
}

// Every dispatch, and an eviction before each candidate.
static size_t most_launches(const struct case_run *run) {
    return run->code.dispatch_count + run->candidate_count;
}

// Returns the launch that empties the caches. If it lacks memory or its kernel, `filler` stays NULL, since
// timings with warm caches are better than none.
static struct gpu_launch prepare_eviction(struct placed *placed, const struct case_run *run,
                                          struct case_memory *memory) {
    struct gpu_device *device = target_of(run)->device;
    const uint32_t threads = builder_threads(&run->tensors.builder, EVICT_THREADS);
    const uint64_t bytes = gpu_uncached_bytes(gpu_device_caps(device));
    struct gpu_launch launch = {.kernel = {&shader_evict, threads},
                                .grid = {(uint32_t)(bytes / 16 / EVICT_THREAD_LOADS / threads), 1, 1},
                                .argument_bytes = sizeof(evict_arguments),
                                .bytes = bytes};
    if (!memory->filler && gpu_compile(device, &launch, 1, &(struct error){0}) == GPU_COMPILED) {
        memory->filler = gpu_buffer_create(device, GPU_MEMORY_DEVICE, bytes, &(struct error){0});
    }
    placed->filler = memory->filler;
    const evict_arguments arguments = {placed->filler ? gpu_buffer_range(placed->filler).address : 0};
    memcpy(launch.arguments, &arguments, sizeof arguments);
    return launch;
}

void case_memory_release(struct case_memory *memory) {
    gpu_buffer_destroy(memory->tensors);
    gpu_buffer_destroy(memory->filler);
    *memory = (struct case_memory){0};
}

// The filler goes too, since the tensors need the room more.
static struct gpu_buffer *provide_tensors(struct case_memory *memory, struct gpu_device *device,
                                          uint64_t bytes, struct error *error) {
    if (!memory->tensors || gpu_buffer_range(memory->tensors).bytes < bytes) {
        case_memory_release(memory);
        memory->tensors = gpu_buffer_create(device, GPU_MEMORY_DEVICE, bytes, error);
    }
    return memory->tensors;
}

// The caller destroys the program in either case.
static bool place(struct placed *placed, struct case_run *run, struct case_memory *memory, bool timed,
                  struct error *error) {
    struct gpu_device *device = target_of(run)->device;
    const struct seeded_case *seeded = &run->tensors.seeded;
    for (int i = 0; i < seeded->input_count; i++) {
        case_value(&run->tensors, seeded->inputs[i].storage);
    }
    const uint64_t bytes = emit_at(run, window_address(0), error);
    *placed = (struct placed){bytes ? provide_tensors(memory, device, bytes, error) : NULL, bytes};
    if (!placed->memory || !emit_at(run, gpu_buffer_range(placed->memory).address, error)) {
        return false;
    }
    const struct gpu_launch eviction =
        run->tensors.is_cold ? prepare_eviction(placed, run, memory) : (struct gpu_launch){0};
    struct gpu_launch *launches = malloc(most_launches(run) * sizeof *launches), *end = launches;
    if (!launches) {
        return error_set(error, "out of host memory");
    }
    for (size_t i = 0; i < run->candidate_count; i++) {
        if (placed->filler) {
            *end++ = eviction;
        }
        end = copy_launches(end, run, &run->candidates[i], 1);
    }
    placed->program = gpu_program_create(device, launches, (size_t)(end - launches), timed, error);
    free(launches);
    return placed->program != NULL;
}

static struct gpu_span span_of(const struct placed *placed, struct case_run *run,
                               const struct ggml_tensor *tensor) {
    return (struct gpu_span){placed->memory, case_value(&run->tensors, tensor)->offset};
}

// All else in the memory becomes 0.
static bool fill_inputs(const struct placed *placed, struct case_run *run, bool only_integers,
                        struct error *error) {
    const struct seeded_case *seeded = &run->tensors.seeded;
    gpu_fill((struct gpu_span){placed->memory, 0}, 0, placed->bytes);
    for (int i = 0; i < seeded->input_count; i++) {
        const struct ggml_tensor *storage = seeded->inputs[i].storage;
        if (only_integers && storage->type != GGML_TYPE_I32) {
            continue;
        }
        void *bytes = case_input_bytes(seeded, i);
        if (!bytes) {
            return error_set(error, "out of host memory");
        }
        gpu_upload(span_of(placed, run, storage), bytes, ggml_nbytes(storage));
        free(bytes);
    }
    return true;
}

static bool judge_output(const struct placed *placed, struct case_run *run, int index, struct error *fault,
                         struct error *error) {
    const struct ggml_tensor *output = run->tensors.seeded.outputs[index];
    void *actual = malloc(ggml_nbytes(output));
    bool ok = actual != NULL;
    if (ok && gpu_download(actual, span_of(placed, run, output), ggml_nbytes(output))) {
        ok = case_judge(&run->tensors.seeded, index, actual, fault) != VERDICT_NO_MEMORY;
    }
    free(actual);
    return gpu_check(target_of(run)->device, error) && (ok || error_set(error, "out of host memory"));
}

static bool check_once(const struct placed *placed, struct case_run *run, struct error *fault,
                       struct error *error) {
    struct seeded_case *seeded = &run->tensors.seeded;
    bool ok = fill_inputs(placed, run, false, error);
    for (int i = 0; ok && i < seeded->output_count; i++) {
        gpu_fill(span_of(placed, run, seeded->outputs[i]), 0xff, ggml_nbytes(seeded->outputs[i])); // NaN
    }
    ok = ok && gpu_program_run(placed->program, error) &&
         (seeded->reference || case_compute_reference(seeded, error));
    *fault = (struct error){0};
    for (int i = 0; ok && i < seeded->output_count; i++) {
        ok = judge_output(placed, run, i, fault, error);
    }
    return ok;
}

bool case_run_check(struct case_run *run, struct error *fault, struct error *error) {
    const enum gpu_compilation compilation = case_run_compile_candidate(run, run->candidates, fault);
    if (compilation != GPU_COMPILED) {
        return compilation == GPU_REFUSED || error_set(error, "%s", fault->text);
    }
    struct placed placed;
    struct case_memory memory = {0};
    bool ok = place(&placed, run, &memory, false, error) && check_once(&placed, run, fault, error);
    for (int retry = 1; ok && error_is_set(fault) && retry < SELF_TEST_SEEDS; retry++) {
        run->tensors.seeded.seed++;
        case_drop_reference(&run->tensors.seeded);
        ok = check_once(&placed, run, fault, error);
    }
    gpu_program_destroy(placed.program);
    case_memory_release(&memory);
    case_drop_reference(&run->tensors.seeded);
    return ok;
}

static bool wake(struct gpu_device *device, struct gpu_program *program, struct error *error) {
    static const struct gpu_device *woken;
    static double woken_at;
    const double started = os_seconds();
    const bool is_awake = gpu_device_caps(device)->kind == GPU_SOFTWARE ||
                          (woken == device && started - woken_at < AWAKE_SECONDS);
    bool ok = true;
    while (ok && !is_awake && os_seconds() - started < WAKING_SECONDS) {
        ok = gpu_program_run(program, error) && (gpu_finish(device) || gpu_check(device, error));
    }
    woken = device;
    woken_at = os_seconds();
    return ok;
}

static void score_round(const struct placed *placed, struct case_run *run,
                        const struct gpu_launch_report *report) {
    for (struct candidate *candidate = run->candidates; candidate < run->candidates + run->candidate_count;
         candidate++) {
        double seconds = 0;
        report += placed->filler != NULL;
        for (size_t i = 0; i < candidate->dispatch_count; i++) {
            seconds += report++->seconds;
        }
        candidate->seconds = fmin(candidate->seconds, seconds);
    }
}

bool case_run_time(struct case_run *run, struct case_memory *memory, bool is_exhaustive,
                   struct error *error) {
    struct gpu_launch_report *reports = calloc(most_launches(run), sizeof *reports);
    if (!reports) {
        return error_set(error, "out of host memory");
    }
    struct placed placed;
    bool ok = place(&placed, run, memory, true, error) && fill_inputs(&placed, run, true, error) &&
              wake(target_of(run)->device, placed.program, error);
    const double started = os_seconds();
    const int factor = is_exhaustive ? EXHAUSTIVE_FACTOR : 1;
    for (int round = 0;
         ok && round < MAX_ROUNDS * factor && (round < 2 || os_seconds() - started < ENOUGH_SECONDS * factor);
         round++) {
        ok = fill_inputs(&placed, run, true, error) && gpu_program_run(placed.program, error) &&
             gpu_program_report(placed.program, reports, error);
        if (ok) {
            score_round(&placed, run, reports);
        }
    }
    gpu_program_destroy(placed.program);
    free(reports);
    return ok;
}

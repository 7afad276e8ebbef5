#include "select/tuning.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/log.h"
#include "base/os.h"
#include "ops/draft.h"
#include "select/self_test.h"

#define MAX_ROUNDS 8
#define ENOUGH_SECONDS 0.05 // for one question, once every candidate has run twice
// An idle GPU lowers its clocks within two seconds, and raises them after a few tenths of a second of work.
#define WAKING_SECONDS 0.4
#define AWAKE_SECONDS 1.5

struct candidate {
    bool is_excluded;
    size_t first_step, step_count;
    double best_seconds;
};

// The candidates' steps, one after another, in one program so that they compile side by side.
struct contest {
    const struct tuning_question *question;
    struct builder builder;
    struct candidate *candidates;
};

static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;

// Returns the scratch that the hungriest candidate takes.
static uint64_t draft_candidates(struct contest *contest) {
    const struct tuning_question *question = contest->question;
    struct builder *builder = &contest->builder;
    uint64_t bytes = 0;
    builder->step_count = 0;
    for (int index = 0; index < question->candidate_count; index++) {
        struct candidate *candidate = &contest->candidates[index];
        builder->scratch = (struct scratch_ring){.arena = builder->scratch.arena};
        builder->reason.text[0] = '\0';
        candidate->first_step = builder->step_count;
        candidate->is_excluded = candidate->is_excluded ||
                                 !question->trial(builder, question->problem, index) ||
                                 error_is_set(&builder->reason);
        if (candidate->is_excluded) {
            builder->step_count = candidate->first_step;
        } else {
            bytes = max_u64(bytes, builder->scratch.head);
        }
        candidate->step_count = builder->step_count - candidate->first_step;
        candidate->best_seconds = INFINITY;
    }
    return bytes;
}

static bool compiles(const struct builder *builder, size_t first_step, size_t step_count,
                     struct error *error) {
    struct gpu_program *program =
        steps_record(builder->device, builder->steps + first_step, step_count, false, error);
    gpu_program_destroy(program);
    return program != NULL;
}

// Excludes the candidates that fail a self-test or do not compile. A miscompiled kernel could win by doing
// nothing, or hang the device.
static bool screen(struct contest *contest, struct error *error) {
    struct builder *builder = &contest->builder;
    bool any_failed = false;
    draft_candidates(contest);
    if (!self_tests_run(builder, &any_failed, error)) {
        return false;
    }
    draft_candidates(contest);
    const bool all_compile = compiles(builder, 0, builder->step_count, &(struct error){0});
    for (int index = 0; !all_compile && index < contest->question->candidate_count; index++) {
        struct candidate *candidate = &contest->candidates[index];
        struct error cause = {0};
        if (!candidate->is_excluded &&
            !compiles(builder, candidate->first_step, candidate->step_count, &cause)) {
            log_line(LOG_WARNING, "candidate %d of %s is not used: %s", index, contest->question->key,
                     cause.text);
            candidate->is_excluded = true;
        }
    }
    return gpu_check(builder->device, error);
}

// A candidate that could not be tested for want of memory may be sound, so that fails the whole contest.
static bool contest_open(struct contest *contest, struct gpu_device *device,
                         const struct tuning_question *question, struct error *error) {
    *contest = (struct contest){question, draft_dry_planner(device),
                                calloc((size_t)question->candidate_count, sizeof *contest->candidates)};
    contest->builder.keeps_steps = contest->builder.wants_self_tests = true;
    if (!contest->candidates) {
        return error_set(error, "out of host memory");
    }
    const uint64_t failed_before = gpu_failed_allocations(device);
    return screen(contest, error) && (gpu_failed_allocations(device) == failed_before ||
                                      error_set(error, "out of device memory for the self-tests"));
}

static void contest_close(struct contest *contest) {
    self_tests_drop(&contest->builder);
    free(contest->builder.steps);
    free(contest->candidates);
}

static void score_round(struct contest *contest, const struct gpu_launch_report *reports) {
    for (int index = 0; index < contest->question->candidate_count; index++) {
        struct candidate *candidate = &contest->candidates[index];
        double seconds = candidate->step_count ? 0 : INFINITY;
        for (size_t step = 0; step < candidate->step_count; step++) {
            seconds += reports[candidate->first_step + step].seconds;
        }
        candidate->best_seconds = fmin(candidate->best_seconds, seconds);
    }
}

static bool wake(struct gpu_device *device, struct gpu_program *program, struct error *error) {
    static const struct gpu_device *woken;
    static double woken_at;
    const double started = os_seconds();
    if (gpu_device_caps(device)->kind == GPU_SOFTWARE ||
        (woken == device && started - woken_at < AWAKE_SECONDS)) {
        return true;
    }
    bool ok = true;
    while (ok && os_seconds() - started < WAKING_SECONDS) {
        ok = gpu_program_run(program, error) && (gpu_finish(device) || gpu_check(device, error));
    }
    woken = device;
    woken_at = os_seconds();
    return ok;
}

static bool run_rounds(struct contest *contest, struct gpu_buffer *memory, struct error *error) {
    const struct builder *builder = &contest->builder;
    struct gpu_launch_report *reports = calloc(builder->step_count + 1, sizeof *reports);
    if (!reports) {
        return error_set(error, "out of host memory");
    }
    struct gpu_program *program =
        steps_record(builder->device, builder->steps, builder->step_count, true, error);
    gpu_fill((struct gpu_span){memory, 0}, 0, gpu_buffer_range(memory).bytes);
    bool ok = program && wake(builder->device, program, error);
    const double started = os_seconds();
    for (int round = 0; ok && round < MAX_ROUNDS && (round < 2 || os_seconds() - started < ENOUGH_SECONDS);
         round++) {
        gpu_fill((struct gpu_span){memory, 0}, 0, gpu_buffer_range(memory).bytes);
        ok = gpu_program_run(program, error) && gpu_program_report(program, reports, error);
        if (ok) {
            score_round(contest, reports);
        }
    }
    gpu_program_destroy(program);
    free(reports);
    return ok;
}

static int pick_fastest(const struct contest *contest) {
    int fastest = contest->question->unmeasured;
    for (int index = 0; index < contest->question->candidate_count; index++) {
        if (contest->candidates[index].best_seconds < contest->candidates[fastest].best_seconds) {
            fastest = index;
        }
    }
    return fastest;
}

static void print_times(const struct contest *contest, int fastest) {
    (void)fprintf(stderr, "scoria: measured %s: candidate %d of", contest->question->key, fastest);
    for (int index = 0; index < contest->question->candidate_count; index++) {
        (void)fprintf(stderr, " %.1f", 1e6 * contest->candidates[index].best_seconds);
    }
    (void)fputs(" us\n", stderr);
}

// -1 on failure.
static int measure(struct gpu_device *device, const struct tuning_question *question, struct error *error) {
    struct contest contest;
    struct gpu_buffer *memory =
        contest_open(&contest, device, question, error)
            ? gpu_buffer_create(device, GPU_MEMORY_DEVICE, draft_candidates(&contest), error)
            : NULL;
    int fastest = -1;
    if (memory) {
        contest.builder.scratch.arena = gpu_buffer_range(memory);
        draft_candidates(&contest);
        fastest = run_rounds(&contest, memory, error) ? pick_fastest(&contest) : -1;
    }
    if (fastest >= 0 && gpu_device_settings(device)->profile) {
        print_times(&contest, fastest);
    }
    contest_close(&contest);
    gpu_buffer_destroy(memory);
    return fastest;
}

int tuning_choose(struct gpu_device *device, const struct tuning_question *question, struct error *error) {
    const struct gpu_caps *caps = gpu_device_caps(device);
    pthread_mutex_lock(&one_at_a_time);
    int choice = tuning_cache_find(caps, question->key);
    if (choice < 0 || choice >= question->candidate_count) {
        choice = measure(device, question, error);
        if (choice >= 0) {
            tuning_cache_store(caps, question->key, choice);
        }
    }
    pthread_mutex_unlock(&one_at_a_time);
    return choice;
}

bool tuning_screen(struct gpu_device *device, const struct tuning_question *question, bool *is_usable,
                   struct error *error) {
    struct contest contest;
    const bool ok = contest_open(&contest, device, question, error);
    for (int index = 0; ok && index < question->candidate_count; index++) {
        is_usable[index] = !contest.candidates[index].is_excluded;
    }
    contest_close(&contest);
    return ok;
}

int builder_choose(struct builder *builder, const struct tuning_question *question) {
    // A trial has no node, and asks no questions of its own.
    if (!builder->keeps_steps || !builder->node || gpu_device_settings(builder->device)->tuning_off) {
        return question->unmeasured;
    }
    struct error error = {0};
    const int choice = tuning_choose(builder->device, question, &error);
    if (choice >= 0) {
        return choice;
    }
    static atomic_bool has_warned;
    log_line(atomic_exchange(&has_warned, true) ? LOG_DEBUG : LOG_WARNING,
             "kernels could not be timed for %s, so it and others like it may be slow: %s", question->key,
             error.text);
    return question->unmeasured;
}

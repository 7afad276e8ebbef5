#include "ops/tuning.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>

#include "base/log.h"
#include "base/os.h"
#include "ops/draft.h"

#define MAX_CANDIDATES 64
#define MAX_ROUNDS 8
#define ENOUGH_SECONDS 0.05 // for one question, once every candidate has run twice
// An idle GPU lowers its clocks within two seconds, and raises them after a few tenths of a second of work.
#define WAKING_SECONDS 0.4
#define AWAKE_SECONDS 1.5

// The candidates' steps, one after another, in one program so that they compile side by side.
struct contest {
    const struct tuning_question *question;
    struct planner planner;
    size_t first_step[MAX_CANDIDATES + 1];
    double best_seconds[MAX_CANDIDATES];
};

static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;

// Returns the scratch that the hungriest candidate takes.
static uint64_t draft_candidates(struct contest *contest) {
    const struct tuning_question *question = contest->question;
    struct planner *planner = &contest->planner;
    uint64_t bytes = 0;
    for (int candidate = 0; candidate < question->candidate_count; candidate++) {
        planner->scratch = (struct scratch_ring){.arena = planner->scratch.arena};
        planner->reason.text[0] = '\0';
        if (question->trial(planner, question->problem, candidate) && !error_is_set(&planner->reason)) {
            bytes = max_u64(bytes, planner->scratch.head);
        } else {
            planner->step_count = contest->first_step[candidate];
        }
        contest->first_step[candidate + 1] = planner->step_count;
        contest->best_seconds[candidate] = INFINITY;
    }
    return bytes;
}

static void score_round(struct contest *contest, const struct gpu_launch_report *reports) {
    for (int candidate = 0; candidate < contest->question->candidate_count; candidate++) {
        const size_t first = contest->first_step[candidate];
        const size_t end = contest->first_step[candidate + 1];
        double seconds = first < end ? 0 : INFINITY;
        for (size_t step = first; step < end; step++) {
            seconds += reports[step].seconds;
        }
        contest->best_seconds[candidate] = fmin(contest->best_seconds[candidate], seconds);
    }
}

static bool wake(struct gpu_device *device, struct gpu_program *program, struct error *error) {
    static const struct gpu_device *woken;
    static double woken_at;
    const double started = os_seconds();
    if (gpu_device_traits(device)->kind == GPU_SOFTWARE ||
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
    const struct planner *planner = &contest->planner;
    struct gpu_launch_report *reports = calloc(planner->step_count + 1, sizeof *reports);
    if (!reports) {
        return error_set(error, "out of host memory");
    }
    struct gpu_program *program =
        steps_record(planner->device, planner->steps, planner->step_count, true, error);
    gpu_fill((struct gpu_span){memory, 0}, 0, gpu_buffer_range(memory).bytes);
    bool ok = program && wake(planner->device, program, error);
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
    const struct tuning_question *question = contest->question;
    const bool tell = gpu_device_settings(contest->planner.device)->profile;
    int fastest = question->unmeasured;
    char times[MAX_CANDIDATES * 16] = "";
    for (int candidate = 0; candidate < question->candidate_count; candidate++) {
        if (contest->best_seconds[candidate] < contest->best_seconds[fastest]) {
            fastest = candidate;
        }
        const size_t used = strlen(times);
        (void)snprintf(times + used, sizeof times - used, " %.1f", 1e6 * contest->best_seconds[candidate]);
    }
    if (tell) {
        (void)fprintf(stderr, "scoria: measured %s: candidate %d of%s us\n", question->key, fastest, times);
    }
    return fastest;
}

// -1 on failure.
static int measure(struct gpu_device *device, const struct tuning_question *question) {
    struct error error = {0};
    struct contest contest = {.question = question, .planner = draft_dry_planner(device)};
    struct gpu_buffer *memory =
        gpu_buffer_create(device, GPU_MEMORY_DEVICE, draft_candidates(&contest), &error);
    int fastest = -1;
    if (memory) {
        contest.planner.keeps_steps = true;
        contest.planner.scratch.arena = gpu_buffer_range(memory);
        draft_candidates(&contest);
        fastest = run_rounds(&contest, memory, &error) ? pick_fastest(&contest) : -1;
    }
    if (fastest < 0) {
        log_line(LOG_DEBUG, "could not measure %s: %s", question->key, error.text);
    }
    free(contest.planner.steps);
    gpu_buffer_destroy(memory);
    return fastest;
}

int tuning_choose(struct gpu_device *device, const struct tuning_question *question) {
    if (gpu_device_settings(device)->tuning_off || question->candidate_count > MAX_CANDIDATES) {
        return question->unmeasured;
    }
    const struct gpu_traits *traits = gpu_device_traits(device);
    pthread_mutex_lock(&one_at_a_time);
    int choice = tuning_cache_find(traits, question->key);
    if (choice < 0) {
        choice = measure(device, question);
        if (choice >= 0) {
            tuning_cache_store(traits, question->key, choice);
        }
    }
    pthread_mutex_unlock(&one_at_a_time);
    return choice >= 0 && choice < question->candidate_count ? choice : question->unmeasured;
}

int planner_choose(struct planner *planner, const struct tuning_question *question) {
    // A trial has no node, and asks no questions of its own.
    return planner->keeps_steps && planner->node ? tuning_choose(planner->device, question)
                                                 : question->unmeasured;
}

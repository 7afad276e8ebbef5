#include "graph/waves.h"

#define NO_STEP SIZE_MAX
#define FEW_THREADS 16384

// The steps of each wave, as linked lists.
struct waves {
    size_t *first, *last; // by wave
    size_t *next;         // by step
    uint32_t count;
};

static bool touches(const struct step *step, struct range written) {
    bool touched = false;
    for (size_t i = 0; i < DISPATCH_MAX_READS; i++) {
        touched |= ranges_overlap(step->reads[i], written);
    }
    for (size_t i = 0; i < DISPATCH_MAX_WRITES; i++) {
        touched |= ranges_overlap(step->writes[i], written);
    }
    return touched;
}

static bool conflict(const struct step *a, const struct step *b) {
    for (size_t i = 0; i < DISPATCH_MAX_WRITES; i++) {
        if ((a->writes[i].bytes && touches(b, a->writes[i])) ||
            (b->writes[i].bytes && touches(a, b->writes[i]))) {
            return true;
        }
    }
    return false;
}

static uint32_t earliest_wave(const struct waves *waves, const struct step *steps, const struct step *step) {
    for (uint32_t wave = waves->count; wave > 0; wave--) {
        for (size_t other = waves->first[wave - 1]; other != NO_STEP; other = waves->next[other]) {
            if (conflict(step, &steps[other])) {
                return wave;
            }
        }
    }
    return 0;
}

static void append(struct waves *waves, uint32_t wave, size_t step) {
    if (wave == waves->count) {
        waves->first[waves->count++] = step;
    } else {
        waves->next[waves->last[wave]] = step;
    }
    waves->last[wave] = step;
    waves->next[step] = NO_STEP;
}

static bool is_small(const struct gpu_launch *launch) {
    return (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2] * launch->kernel.threads <=
           FEW_THREADS;
}

// Small dispatches go first: they are all latency, and would otherwise start when a large one is nearly done.
static struct step *lay_out(const struct waves *waves, uint32_t wave, const struct step *steps,
                            struct step *out) {
    const struct step *start = out;
    for (int turn = 0; turn < 2; turn++) {
        for (size_t step = waves->first[wave]; step != NO_STEP; step = waves->next[step]) {
            if (is_small(&steps[step].launch) == (turn == 0)) {
                *out = steps[step];
                out->wave = wave;
                out->launch.after_barrier = out == start;
                out++;
            }
        }
    }
    return out;
}

bool waves_order(struct plan *plan, bool serial, struct error *error) {
    const size_t count = plan->step_count;
    size_t *links = calloc(3 * count + 1, sizeof *links);
    struct step *ordered = malloc((count + 1) * sizeof *ordered);
    if (!links || !ordered) {
        free(links);
        free(ordered);
        return error_set(error, "out of host memory");
    }
    struct waves waves = {.first = links, .last = links + count, .next = links + 2 * count};
    for (size_t i = 0; i < count; i++) {
        append(&waves, serial ? waves.count : earliest_wave(&waves, plan->steps, &plan->steps[i]), i);
    }

    struct step *out = ordered;
    for (uint32_t wave = 0; wave < waves.count; wave++) {
        out = lay_out(&waves, wave, plan->steps, out);
    }
    free(plan->steps);
    free(links);
    plan->steps = ordered;
    plan->wave_count = waves.count;
    return true;
}

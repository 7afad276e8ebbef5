#include "cases/rounding.h"

#include <math.h>

#include "cases/compare.h"
#include "cases/float64.h"
#include "cases/noise.h"

// A row may be twice as far off as in the worst sample. For a long row one sample settles that. A row of one
// value has a normal error, which exceeds twice the worst of 32 others about once in 10,000 times.
#define SQUARED_MARGIN 4
#define MOST_SAMPLES 32

// What is kept of a result while the samples overwrite it.
struct baseline {
    struct ggml_tensor exact;    // with a copy of the data
    double energy;               // the sum of its squares
    double *unexplained, *moved; // by row: the backend's squared error or else 0, and the latest sample's
};

bool reference_compute(ggml_backend_t cpu, struct ggml_tensor *node, struct error *error) {
    if (float64_covers(node)) {
        return float64_compute(node, error);
    }
    return cpu ? cpu_compute(cpu, node, error)
               : error_set(error, "this %s node has no float64 reference", ggml_op_desc(node));
}

static bool baseline_init(struct baseline *baseline, const struct rounded_result *result) {
    const struct ggml_tensor *node = result->node;
    *baseline = (struct baseline){*node, .unexplained = calloc(2 * ggml_nrows(node) + 1, sizeof(double))};
    baseline->exact.data = malloc(ggml_nbytes(node) + 1);
    if (!baseline->unexplained || !baseline->exact.data) {
        return false;
    }
    memcpy(baseline->exact.data, node->data, ggml_nbytes(node));
    baseline->moved = baseline->unexplained + ggml_nrows(node);
    struct deviation deviation;
    const bool ok = compare_rows(node, result->actual, result->before, baseline->unexplained, &deviation);
    baseline->energy = deviation.energy;
    return ok;
}

static double unexplained_error(const struct baseline *baseline) {
    double sum = 0;
    for (int64_t row = 0; row < ggml_nrows(&baseline->exact); row++) {
        sum += baseline->unexplained[row];
    }
    return sum;
}

// Returns whether another sample could clear the result. Rounding never explains an infinity or a NaN.
static bool update_verdict(struct rounded_result *result, const struct baseline *baseline) {
    const double error = unexplained_error(baseline);
    result->is_wrong = !(error <= result->tolerance * baseline->energy);
    return result->is_wrong && isfinite(error);
}

// A sort keeps its columns, so that the nodes after it read the same experts in every sample.
static bool take_sample(ggml_backend_t cpu, const struct rounded_result *result, struct baseline *baseline,
                        uint64_t *random, struct error *error) {
    if (compare_is_sort(result->node)) {
        return true;
    }
    struct noisy_node noisy;
    const bool ok =
        noisy_node_init(&noisy, result->node, random, error) && reference_compute(cpu, &noisy.node, error);
    noisy_node_finish(&noisy);
    if (!ok || !result->is_wrong) {
        return ok;
    }
    struct deviation deviation;
    if (!compare_rows(&baseline->exact, result->node->data, result->before, baseline->moved, &deviation)) {
        return false;
    }
    for (int64_t row = 0; row < ggml_nrows(result->node); row++) {
        if (isfinite(baseline->moved[row]) &&
            baseline->unexplained[row] <= SQUARED_MARGIN * baseline->moved[row]) {
            baseline->unexplained[row] = 0;
        }
    }
    return true;
}

static bool update_verdicts(struct rounded_result *results, const struct baseline *baselines, size_t count) {
    bool is_open = false;
    for (size_t i = 0; i < count; i++) {
        is_open |= results[i].actual && update_verdict(&results[i], &baselines[i]);
    }
    return is_open;
}

bool rounding_find_wrong(ggml_backend_t cpu, struct rounded_result *results, size_t count,
                         struct error *error) {
    struct baseline *baselines = calloc(count, sizeof *baselines);
    bool ok = baselines != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        results[i].is_wrong = false;
        ok = !results[i].actual || baseline_init(&baselines[i], &results[i]);
    }
    uint64_t random = 0;
    for (int sample = 0; ok && update_verdicts(results, baselines, count) && sample < MOST_SAMPLES;
         sample++) {
        for (size_t i = 0; ok && i < count; i++) {
            ok = take_sample(cpu, &results[i], &baselines[i], &random, error);
        }
    }
    for (size_t i = 0; baselines && i < count; i++) {
        free(baselines[i].exact.data);
        free(baselines[i].unexplained);
    }
    free(baselines);
    return ok || error_set(error, "out of host memory");
}

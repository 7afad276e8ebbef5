#include "report/results.h"

#include <math.h>

void results_count_nodes(const struct results *results, size_t counts[VERDICT_COUNT]) {
    memset(counts, 0, VERDICT_COUNT * sizeof *counts);
    for (const struct record *record = results->nodes.first; record; record = record->next) {
        counts[record_verdict(record)]++;
    }
}

enum judgement results_judge_device(const struct results *results, size_t device) {
    const struct device_result *result = &results->devices[device];
    const double tolerance = logits_tolerance(results->noise);
    if (result->has_logits && fmax(result->distances.prompt, result->distances.decode) > tolerance) {
        return JUDGED_WRONG;
    }
    return error_is_set(&result->measurement.failure) ? JUDGED_FAILED
           : logits_can_tell(tolerance)               ? JUDGED_RIGHT
                                                      : JUDGED_UNDECIDED;
}

enum judgement results_judge(const struct results *results) {
    size_t counts[VERDICT_COUNT];
    results_count_nodes(results, counts);
    const enum judgement of_logits = results_judge_device(results, 0);
    if (counts[WRONG] || of_logits == JUDGED_WRONG) {
        return JUDGED_WRONG;
    }
    return counts[CRASHED]                                  ? JUDGED_FAILED
           : of_logits == JUDGED_UNDECIDED && counts[RIGHT] ? JUDGED_RIGHT
                                                            : of_logits;
}

#include "attention/reference.h"

#include <math.h>

#include "attention/sample.h"
#include "cases/attention.h"
#include "support/compare.h"
#include "support/values.h"

// An infinity becomes NaN where its weight underflows.
static bool agrees(double actual, double expected, double allowed) {
    return isfinite(expected) ? isfinite(actual) && value_is_close(actual, expected, allowed)
                              : isnan(actual) || actual == expected;
}

int64_t assert_matches_reference(const struct ggml_tensor *node, double tolerance) {
    float *sources[GGML_MAX_SRC] = {0};
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        sources[slot] = node->src[slot] ? values_read(node->src[slot]) : NULL;
    }
    const int64_t count = ggml_nelements(node), *ne = node->ne;
    double *expected = calloc(2 * count, sizeof *expected);
    assert_non_null(expected);
    double *magnitudes = expected + count;
    assert_true(attention_reference(node, sources, expected, magnitudes));
    float *actual = values_read(node);
    int64_t non_finite = 0;
    for (int64_t i = 0; i < count; i++) {
        non_finite += !isfinite(expected[i]);
        if (!agrees(actual[i], expected[i], tolerance * magnitudes[i])) {
            const int64_t row = i / ne[0];
            fail_msg("column %d of %d, head %d, token %d of %d, batch %d, over %d %s rows: %.9g, not %.9g",
                     (int)(i % ne[0]), (int)ne[0], (int)(row % ne[1]), (int)(row / ne[1] % ne[2]), (int)ne[2],
                     (int)(row / ne[1] / ne[2]), (int)node->src[SLOT_KEYS]->ne[1],
                     ggml_type_name(node->src[SLOT_KEYS]->type), actual[i], expected[i]);
        }
    }
    free(actual);
    free(expected);
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        free(sources[slot]);
    }
    return non_finite;
}

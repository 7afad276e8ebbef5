// The float64 reference against stored results of Hugging Face transformers.
#include "cases/hyper.h"
#include "hyper/vectors.h"
#include "support/test.h"

// The stored results were computed in f32. Weights are at most 2; streams reach 8, two sites on.
#define WEIGHT_TOLERANCE 1e-6
#define STREAM_TOLERANCE 4e-6

enum { STREAMS = HYPER_REFERENCE_STREAMS, DEPTH = STREAMS * VECTOR_WIDTH };

static const struct hyper_site site = {VECTOR_WIDTH,        vector_projection, vector_scales, vector_biases,
                                       VECTOR_NORM_EPSILON, VECTOR_EPSILON,    VECTOR_ROUNDS};

static void assert_stored(const double *values, const double *stored, size_t token, size_t count,
                          double tolerance) {
    for (size_t i = 0; i < count; i++) {
        assert_double_equal(values[i], stored[token * count + i], tolerance);
    }
}

static void a_layer_matches_transformers(void **state) {
    (void)state;
    for (size_t token = 0; token < VECTOR_TOKENS; token++) {
        const double *streams = vector_streams + token * DEPTH;
        double collapsed[VECTOR_WIDTH], halfway[DEPTH], result[DEPTH];
        const struct hyper_weights first = hyper_site_reference(&site, streams);
        hyper_pre_reference(VECTOR_WIDTH, STREAMS, streams, first.pre, NULL, 1, collapsed);
        assert_stored(first.post, vector_post, token, COUNT_OF(first.post), WEIGHT_TOLERANCE);
        assert_stored(first.mixing, vector_mixing, token, COUNT_OF(first.mixing), WEIGHT_TOLERANCE);
        assert_stored(collapsed, vector_collapsed, token, VECTOR_WIDTH, STREAM_TOLERANCE);
        hyper_post_reference(VECTOR_WIDTH, STREAMS, vector_updates + token * VECTOR_WIDTH, streams,
                             first.post, first.mixing, halfway);

        const struct hyper_weights second = hyper_site_reference(&site, halfway);
        hyper_pre_reference(VECTOR_WIDTH, STREAMS, halfway, second.pre, NULL, 1, collapsed);
        hyper_post_reference(VECTOR_WIDTH, STREAMS, collapsed, halfway, second.post, second.mixing, result);
        assert_stored(result, vector_layer, token, DEPTH, STREAM_TOLERANCE);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_layer_matches_transformers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

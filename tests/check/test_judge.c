// The checker's verdict where rounding alone is far above the tolerance: it clears correct backends, and
// still finds a wrong result.
#include <math.h>

#include "cases/compare.h"
#include "check/judge.h"
#include "outliers.h"
#include "support/test.h"

#define SEEDS 8

static void build_matmul(struct scene *scene) {
    scene_output(scene, outlier_matmul(scene, *(const enum ggml_type *)scene->parameters));
}

static void build_experts(struct scene *scene) {
    scene_output(scene, outlier_experts(scene, *(const enum ggml_type *)scene->parameters));
}

static void build_attention(struct scene *scene) {
    scene_output(scene, outlier_attention(scene));
}

// One value, from two heads that differ in the fourth digit and have opposite weights.
static void build_cancelling_score(struct scene *scene) {
    enum { DEPTH = 128 };
    static float queries[2 * DEPTH];
    for (int i = 0; i < DEPTH; i++) {
        queries[i] = random_float(&scene->random, 0.5F, 1);
        queries[DEPTH + i] = queries[i] * random_float(&scene->random, 0.9999F, 1.0001F);
    }
    static const float opposite[] = {1, -1};
    struct ggml_tensor *heads = scene_input(scene, GGML_TYPE_F32, SHAPE(DEPTH, 2));
    scene_set_values(scene, queries);
    struct ggml_tensor *keys = scene_input(scene, GGML_TYPE_F16, SHAPE(DEPTH));
    scene_set_range(scene, 0.5F, 1);
    struct ggml_tensor *weights = scene_input(scene, GGML_TYPE_F32, SHAPE(2));
    scene_set_values(scene, opposite);
    struct ggml_tensor *mask = scene_input(scene, GGML_TYPE_F16, SHAPE(1));
    scene_set_range(scene, 0, 0);
    scene_output(scene, ggml_lightning_indexer(scene->context, heads, keys, weights, mask));
}

// One value, of terms that cancel in pairs but for their last bits. The CPU sums them in f64.
static void build_cancelling_sum(struct scene *scene) {
    enum { HALF = 500 };
    static float terms[2 * HALF];
    for (int i = 0; i < HALF; i++) {
        terms[i] = random_float(&scene->random, 0.5F, 1);
        terms[HALF + i] = -nextafterf(terms[i], 2);
    }
    struct ggml_tensor *row = scene_input(scene, GGML_TYPE_F32, SHAPE(COUNT_OF(terms)));
    scene_set_values(scene, terms);
    scene_output(scene, ggml_sum_rows(scene->context, row));
}

// The device's result is multiplied by `gain` in one row.
struct damage {
    int64_t row;
    float gain;
};

// Returns the NMSE over the tolerance.
static double assert_verdict(const struct recipe *recipe, ggml_backend_t device, struct damage damage,
                             enum fault expected) {
    struct scene *scene = scene_create(recipe, cpu_backend());
    const struct ggml_tensor *node = scene->outputs[0];
    struct job job;
    assert_true(job_of_node(&job, node, &(struct error){0}));
    struct outcome outcome = {0};
    struct outputs outputs = {0};
    assert_true(judge_run(&job, device, &outputs, &outcome));
    float *result = outputs.bytes[job.graph->count - 1];
    for (int64_t i = 0; i < node->ne[0]; i++) {
        result[damage.row * node->ne[0] + i] *= damage.gain;
    }
    outcome = (struct outcome){0}; // the CPU's bits depend on the batch
    judge_outputs(&job, &outputs, cpu_backend(), &outcome);
    assert_int_equal(outcome.fault, expected);
    const double excess = outcome.error / compare_tolerance(node);
    outputs_finish(&outputs);
    job_finish(&job);
    scene_destroy(scene);
    return excess;
}

// Both backends are right, though one of them is above the tolerance for some seed.
static void assert_cleared(scene_builder *build, enum ggml_type type) {
    const struct damage none = {0, 1};
    double worst = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        const struct recipe recipe = {build, &type, seed};
        worst = fmax(worst, assert_verdict(&recipe, cpu_backend(), none, FAULT_NONE));
        worst = fmax(worst, assert_verdict(&recipe, scoria_backend(), none, FAULT_NONE));
    }
    assert_true(worst > 1);
}

static void an_outlier_raises_no_alarm(void **state) {
    (void)state;
    assert_cleared(build_matmul, GGML_TYPE_Q8_0);
    assert_cleared(build_matmul, GGML_TYPE_Q4_K);
    assert_cleared(build_matmul, GGML_TYPE_Q6_K);
    assert_cleared(build_experts, GGML_TYPE_Q6_K);
    assert_cleared(build_attention, GGML_TYPE_Q8_0);
}

static void a_sum_that_cancels_raises_no_alarm(void **state) {
    (void)state;
    assert_cleared(build_cancelling_score, GGML_TYPE_F32);
    assert_cleared(build_cancelling_sum, GGML_TYPE_F32);
}

static void assert_found(scene_builder *build, enum ggml_type type, struct damage damage) {
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        assert_verdict(&(struct recipe){build, &type, seed}, cpu_backend(), damage, FAULT_ERROR);
    }
}

static void an_error_in_the_outliers_token_is_found(void **state) {
    (void)state;
    assert_found(build_matmul, GGML_TYPE_Q6_K, (struct damage){0, 2});
    assert_found(build_matmul, GGML_TYPE_Q6_K, (struct damage){0, NAN});
    assert_found(build_matmul, GGML_TYPE_Q8_0, (struct damage){0, 1.3F});
    assert_found(build_attention, GGML_TYPE_Q8_0, (struct damage){0, -1});
    // Nothing is quantised beside f16 weights, so the outlier excuses nothing.
    assert_found(build_matmul, GGML_TYPE_F16, (struct damage){0, 1.06F});
}

// This error is far smaller than what the first token loses to rounding.
static void the_outlier_excuses_no_other_token(void **state) {
    (void)state;
    assert_found(build_matmul, GGML_TYPE_Q6_K, (struct damage){OUTLIER_TOKENS - 1, 1.06F});
    assert_found(build_experts, GGML_TYPE_Q6_K, (struct damage){2 * OUTLIER_TOKENS - 1, 1.08F});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_outlier_raises_no_alarm),
        cmocka_unit_test(a_sum_that_cancels_raises_no_alarm),
        cmocka_unit_test(an_error_in_the_outliers_token_is_found),
        cmocka_unit_test(the_outlier_excuses_no_other_token),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

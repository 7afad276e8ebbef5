// DSV4_HC_COMB, DSV4_HC_PRE and DSV4_HC_POST against float64, on views with NaN all round them.
#include "cases/hyper.h"
#include "hyper/doubles.h"
#include "support/compare.h"

#define ROUNDS 20
#define EPSILON 1e-6F
#define COMB_ERROR 1e-6
#define STREAM_NMSE 1e-12

static const int64_t token_counts[] = {1, 256, 336, 512, 513, 1024, 2048};

static struct ggml_tensor *operand(struct scene *scene, struct shape shape) {
    return scene_view(scene, GGML_TYPE_F32, shape,
                      (enum case_layout)random_integer(&scene->random, LAYOUT_CONTIGUOUS, LAYOUT_ANY));
}

struct balance {
    int64_t tokens;
    float spread; // of the logits
    int rounds;
    bool decomposed;
};

// Divides by the sums along dimension 0, and swaps the first two dimensions.
static struct ggml_tensor *normalise_and_turn(struct ggml_context *context, struct ggml_tensor *matrix) {
    struct ggml_tensor *sums = ggml_scale_bias(context, ggml_sum_rows(context, matrix), 1, EPSILON);
    return ggml_cont(context, ggml_transpose(context, ggml_div(context, matrix, sums)));
}

// What llama.cpp computes for a backend that declines COMB.
static struct ggml_tensor *decomposed_comb(struct ggml_context *context, struct ggml_tensor *mixes,
                                           int rounds) {
    struct ggml_tensor *logits =
        ggml_view_3d(context, mixes, 4, 4, mixes->ne[1], 4 * sizeof(float), mixes->nb[1], 8 * sizeof(float));
    struct ggml_tensor *shares =
        ggml_scale_bias(context, ggml_soft_max(context, ggml_cont(context, logits)), 1, EPSILON);
    struct ggml_tensor *matrix = ggml_cont(context, ggml_transpose(context, shares));
    for (int half_round = 1; half_round < 2 * rounds; half_round++) {
        matrix = normalise_and_turn(context, matrix);
    }
    return matrix;
}

// With a scale of 1 and no biases, so that the logits are the same in f32 and in float64.
static void build_balance(struct scene *scene) {
    const struct balance *balance = scene->parameters;
    const struct shape shape = SHAPE(HYPER_REFERENCE_MIXES, balance->tokens);
    struct ggml_tensor *mixes =
        balance->decomposed ? scene_input(scene, GGML_TYPE_F32, shape) : operand(scene, shape);
    scene_set_range(scene, -balance->spread, balance->spread);
    struct ggml_tensor *scales = operand(scene, SHAPE(3));
    scene_set_range(scene, 1, 1);
    struct ggml_tensor *biases = operand(scene, SHAPE(HYPER_REFERENCE_MIXES));
    scene_set_range(scene, 0, 0);
    scene_output(scene, balance->decomposed ? decomposed_comb(scene->context, mixes, balance->rounds)
                                            : ggml_dsv4_hc_comb(scene->context, mixes, scales, biases,
                                                                EPSILON, balance->rounds));
}

static struct scene *computed(scene_builder *build, const void *parameters, uint64_t seed,
                              ggml_backend_t backend) {
    struct scene *scene = scene_create(&(struct recipe){build, parameters, seed}, backend);
    scene_compute(scene);
    return scene;
}

static void assert_balanced(const struct balance *balance, uint64_t seed) {
    struct scene *scene = computed(build_balance, balance, seed, scoria_backend());
    double *mixes = doubles_read(scene->inputs[0].tensor), *actual = doubles_read(scene->outputs[0]);
    for (int64_t token = 0; token < balance->tokens; token++) {
        double *expected = mixes + token * HYPER_REFERENCE_MIXES + 8;
        hyper_comb_reference(expected, EPSILON, balance->rounds);
        for (int i = 0; i < 16; i++) {
            if (!value_is_close(actual[token * 16 + i], expected[i], COMB_ERROR)) {
                fail_msg("logits up to %g: %.9g is not %.9g", balance->spread, actual[token * 16 + i],
                         expected[i]);
            }
        }
    }
    free(mixes);
    free(actual);
    scene_destroy(scene);
}

static void comb_holds_into_deep_saturation(void **state) {
    (void)state;
    static const float spreads[] = {0.01F, 1, 8, 20, 60, 1e4F};
    for (size_t i = 0; i < COUNT_OF(token_counts) * COUNT_OF(spreads); i++) {
        assert_balanced(
            &(struct balance){token_counts[i / COUNT_OF(spreads)], spreads[i % COUNT_OF(spreads)], ROUNDS},
            i);
    }
    assert_balanced(&(struct balance){33, 8, 1}, 0);
    assert_balanced(&(struct balance){33, 8, 2}, 0);
}

static void comb_matches_the_decomposed_chain(void **state) {
    (void)state;
    for (int spread = 1; spread <= 64; spread *= 8) {
        struct balance balance = {37, (float)spread, ROUNDS};
        struct scene *whole = computed(build_balance, &balance, 0, scoria_backend());
        balance.decomposed = true;
        struct scene *chain = computed(build_balance, &balance, 0, cpu_backend());
        double *actual = doubles_read(whole->outputs[0]), *expected = doubles_read(chain->outputs[0]);
        for (int64_t i = 0; i < 16 * balance.tokens; i++) {
            assert_true(value_is_close(actual[i], expected[i], COMB_ERROR));
        }
        free(actual);
        free(expected);
        scene_destroy(whole);
        scene_destroy(chain);
    }
}

static void build_scaled_comb(struct scene *scene) {
    struct ggml_tensor *mixes = operand(scene, SHAPE(HYPER_REFERENCE_MIXES, 5)),
                       *scales = operand(scene, SHAPE(3));
    scene_output(scene, ggml_dsv4_hc_comb(scene->context, mixes, scales,
                                          operand(scene, SHAPE(HYPER_REFERENCE_MIXES)), 0.01F, 3));
}

static void comb_applies_its_scale_biases_and_epsilon(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_scaled_comb, NULL, 8, F32_ROUNDING);
}

struct streams {
    int64_t width, count, tokens;
    bool variant; // PRE is gated; POST has no matrix
};

#define GATED_SCALE 0.25F

static void build_pre(struct scene *scene) {
    const struct streams *sizes = scene->parameters;
    const struct shape shape = SHAPE(sizes->width, sizes->count, sizes->tokens);
    struct ggml_tensor *streams = operand(scene, shape);
    struct ggml_tensor *weights = operand(scene, sizes->variant ? shape : SHAPE(sizes->count, sizes->tokens));
    scene_set_range(scene, sizes->tokens % 2 ? -2 : -120, sizes->tokens % 2 ? 2 : 120);
    scene_output(scene, sizes->variant ? ggml_dsv4_hc_pre_gated(scene->context, streams, weights, GATED_SCALE)
                                       : ggml_dsv4_hc_pre(scene->context, streams, weights));
}

static void assert_pre(const struct streams *sizes, uint64_t seed) {
    struct scene *scene = computed(build_pre, sizes, seed, scoria_backend());
    const struct ggml_tensor *result = scene->outputs[0];
    double *streams = doubles_read(result->src[0]), *weights = doubles_read(result->src[1]);
    double *expected = doubles_read(result);
    for (int64_t token = 0, depth = sizes->width * sizes->count; token < sizes->tokens; token++) {
        hyper_pre_reference(sizes->width, sizes->count, streams + token * depth,
                            sizes->variant ? NULL : weights + token * sizes->count,
                            sizes->variant ? weights + token * depth : NULL, sizes->variant ? GATED_SCALE : 1,
                            expected + token * sizes->width);
    }
    free(streams);
    free(weights);
    assert_near_reference(result, expected, STREAM_NMSE);
    scene_destroy(scene);
}

static void build_post(struct scene *scene) {
    const struct streams *sizes = scene->parameters;
    struct ggml_tensor *update = operand(scene, SHAPE(sizes->width, sizes->tokens));
    struct ggml_tensor *streams = operand(scene, SHAPE(sizes->width, sizes->count, sizes->tokens));
    struct ggml_tensor *gates = operand(scene, SHAPE(sizes->count, sizes->tokens));
    struct ggml_tensor *mixing =
        sizes->variant ? NULL : operand(scene, SHAPE(sizes->count, sizes->count, sizes->tokens));
    scene_output(scene, ggml_dsv4_hc_post(scene->context, update, streams, gates, mixing));
}

static void assert_post(const struct streams *sizes, uint64_t seed) {
    struct scene *scene = computed(build_post, sizes, seed, scoria_backend());
    const struct ggml_tensor *result = scene->outputs[0];
    double *sources[4], *expected = doubles_read(result);
    for (size_t slot = 0; slot < COUNT_OF(sources); slot++) {
        sources[slot] = doubles_read(result->src[slot]);
    }
    for (int64_t token = 0, count = sizes->count, depth = sizes->width * count; token < sizes->tokens;
         token++) {
        hyper_post_reference(sizes->width, count, sources[0] + token * sizes->width,
                             sources[1] + token * depth, sources[2] + token * count,
                             sources[3] ? sources[3] + token * count * count : NULL,
                             expected + token * depth);
    }
    for (size_t slot = 0; slot < COUNT_OF(sources); slot++) {
        free(sources[slot]);
    }
    assert_near_reference(result, expected, STREAM_NMSE);
    scene_destroy(scene);
}

static void assert_both_modes(struct streams sizes, uint64_t seed) {
    for (int variant = 0; variant <= HOST_HAS_NEWER_MODES; variant++) {
        sizes.variant = variant;
        assert_pre(&sizes, seed);
        assert_post(&sizes, seed);
    }
}

static void pre_and_post_hold_for_any_batch(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(token_counts); i++) {
        assert_both_modes((struct streams){20, 4, token_counts[i]}, i);
    }
    for (int seed = 0; seed < 12; seed++) {
        assert_both_modes((struct streams){seed % 4 ? 1028 : 1027, 4, 3}, seed);
    }
}

static void pre_and_post_hold_for_any_number_of_streams(void **state) {
    (void)state;
    static const struct streams sizes[] = {{1, 1, 5}, {8, 3, 2}, {12, 11, 3}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_both_modes(sizes[i], i);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(comb_holds_into_deep_saturation),
        cmocka_unit_test(comb_matches_the_decomposed_chain),
        cmocka_unit_test(comb_applies_its_scale_biases_and_epsilon),
        cmocka_unit_test(pre_and_post_hold_for_any_batch),
        cmocka_unit_test(pre_and_post_hold_for_any_number_of_streams),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

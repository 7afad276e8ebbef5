// The case harness: its fills, its float64 references against the CPU backend, and its verdict.
#include <math.h>

#include "cases/elements.h"
#include "support/compare.h"

static void every_unary_function(struct scene *scene) {
    for (int function = 0; function < GGML_UNARY_OP_COUNT; function++) {
        struct ggml_tensor *x = CASE_INPUT(&scene->seeded, {999}, .least = -4, .most = 4);
        scene_output(scene, function == GGML_UNARY_OP_XIELU
                                ? ggml_xielu(scene->context, x, 0.8F, 0.7F, 0.5F, -1e-6F)
                                : ggml_unary(scene->context, x, function));
    }
}

static void every_glu(struct scene *scene) {
    struct ggml_tensor *x = CASE_INPUT(&scene->seeded, {66, 5}, .least = -4, .most = 4);
    struct ggml_tensor *y = CASE_INPUT(&scene->seeded, {66, 5}, .least = -4, .most = 4);
    for (int function = 0; function < GGML_GLU_OP_COUNT; function++) {
        struct ggml_tensor *nodes[] = {ggml_glu(scene->context, x, function, false),
                                       ggml_glu(scene->context, x, function, true),
                                       ggml_glu_split(scene->context, x, y, function)};
        for (size_t i = 0; i < COUNT_OF(nodes); i++) {
            memcpy(&nodes[i]->op_params[2], (float[]){1.5F, 2}, 2 * sizeof(float)); // alpha and the limit
            scene_output(scene, nodes[i]);
        }
    }
}

// A router and its experts, whose rows end in a cache that is then read.
static void expert_block(struct scene *scene) {
    struct seeded_case *c = &scene->seeded;
    struct ggml_context *context = c->context;
    struct ggml_tensor *x =
        ggml_rms_norm(context, CASE_INPUT(c, {64, 1, 3}, .layout = LAYOUT_PACKED_ROWS), 0.1F);
    x = ggml_mul(context, x, CASE_INPUT(c, {64}));
    struct ggml_tensor *odds = ggml_soft_max(context, CASE_INPUT(c, {5, 3}));
    struct ggml_tensor *ids = ggml_argsort_top_k(context, odds, 2);
    struct ggml_tensor *weights = ggml_get_rows(context, ggml_reshape_3d(context, odds, 1, 5, 3), ids);
    x = ggml_mul_mat_id(context, CASE_INPUT(c, {64, 20, 5}, GGML_TYPE_Q8_0, .fill = FILL_RANDOM_BLOCKS), x,
                        ids);
    x = ggml_add_id(context, x, CASE_INPUT(c, {20, 5}), ids);
    x = ggml_div(context, ggml_clamp(context, ggml_scale_bias(context, x, 0.5F, 1), -1, 2), weights);
    struct ggml_tensor *cache = CASE_INPUT(c, {200});
    scene_output(scene, ggml_sqr(context, ggml_cpy(context, x, ggml_view_1d(context, cache, 120, 16))));
}

static void row_ops(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *x = CASE_INPUT(&scene->seeded, {9, 7, 2});
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        scene_output(scene,
                     ggml_concat(context, ggml_norm(context, x, 0.1F), ggml_l2_norm(context, x, 0.1F), dim));
    }
    scene_output(scene, ggml_sub(context, x, ggml_sum_rows(context, x)));
    scene_output(scene,
                 ggml_cont(context, ggml_transpose(context, ggml_leaky_relu(context, x, 0.1F, false))));
    scene_output(scene, ggml_ssm_conv(context, x, CASE_INPUT(&scene->seeded, {4, 7})));
}

static struct scene *computed_on_cpu(scene_builder *build) {
    struct scene *scene = scene_create(&(struct recipe){build}, cpu_backend());
    scene_compute(scene);
    struct error error = {0};
    if (!case_compute_reference(&scene->seeded, &error)) {
        fail_msg("%s", error.text);
    }
    return scene;
}

static void the_references_agree_with_the_cpu(void **state) {
    (void)state;
    scene_builder *const builders[] = {every_unary_function, every_glu, expert_block, row_ops};
    for (size_t i = 0; i < COUNT_OF(builders); i++) {
        struct scene *scene = computed_on_cpu(builders[i]);
        for (int output = 0; output < scene->output_count; output++) {
            const struct ggml_tensor *node = scene->seeded.outputs[output];
            struct error cause = {0};
            if (case_judge(&scene->seeded, output, node->data, &cause) != VERDICT_RIGHT) {
                fail_msg("%s: %s", ggml_op_desc(node), cause.text);
            }
        }
        scene_destroy(scene);
    }
}

static void wide_matmul(struct scene *scene) {
    struct ggml_tensor *weights = CASE_INPUT(&scene->seeded, {48, 200});
    scene_output(scene, ggml_mul_mat(scene->context, weights, CASE_INPUT(&scene->seeded, {48, 100})));
}

// An error of 2 adds an NMSE of about 4e-5, which the tolerance of 5e-4 alone would let pass.
static void one_wrong_value_is_found(void **state) {
    (void)state;
    struct scene *scene = computed_on_cpu(wide_matmul);
    float *results = scene->outputs[0]->data;
    const float right = results[777], wrong[] = {right + 2, NAN, INFINITY};
    assert_int_equal(case_judge(&scene->seeded, 0, results, &(struct error){0}), VERDICT_RIGHT);
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        struct error cause = {0};
        results[777] = wrong[i];
        assert_int_equal(case_judge(&scene->seeded, 0, results, &cause), VERDICT_WRONG);
        assert_non_null(strstr(cause.text, "its result is wrong"));
    }
    scene_destroy(scene);
}

static float *elements_of(struct input_spec spec) {
    struct seeded_case c;
    assert_true(case_init(&c, 5, &(struct error){0}));
    struct ggml_tensor *tensor = case_input(&c, spec);
    char *bytes = case_input_bytes(&c, 0);
    tensor->data = bytes + tensor->view_offs;
    float *elements = elements_read(tensor);
    free(bytes);
    case_finish(&c);
    return elements;
}

static void assert_holds(struct input_spec spec, const float *expected, size_t bytes) {
    float *elements = elements_of(spec);
    assert_memory_equal(elements, expected, bytes);
    free(elements);
}

static void fills_hold_what_they_say(void **state) {
    (void)state;
    const float cycle[] = {0, 3, 1, 1, 4, 2}, causal[] = {0, 0, -INFINITY, 0, 0, 0};
    assert_holds((struct input_spec){{3, 2}, GGML_TYPE_I32, .most = 4, .fill = FILL_CYCLE, .step = 3}, cycle,
                 sizeof cycle);
    assert_holds((struct input_spec){{3, 2}, GGML_TYPE_F16, .fill = FILL_CAUSAL_MASK}, causal, sizeof causal);
    const enum fill permutations[] = {FILL_DISTINCT, FILL_SKEWED_RANKING};
    for (size_t i = 0; i < COUNT_OF(permutations); i++) {
        float *ranks =
            elements_of((struct input_spec){{9, 2}, GGML_TYPE_I32, .most = 8, .fill = permutations[i]});
        assert_memory_not_equal(ranks, ranks + 9, 9 * sizeof *ranks);
        qsort(ranks + 9, 9, sizeof *ranks, elements_ascending);
        for (int rank = 0; rank < 9; rank++) {
            assert_int_equal((int)ranks[9 + rank], rank);
        }
        free(ranks);
    }
}

static void values_do_not_depend_on_the_layout(void **state) {
    (void)state;
    struct input_spec spec = {{96, 7, 3, 2}, GGML_TYPE_Q4_0};
    float *contiguous = elements_of(spec);
    for (spec.layout = LAYOUT_SPACED_ROWS; spec.layout <= LAYOUT_PERMUTED; spec.layout++) {
        assert_holds(spec, contiguous, sizeof(float[96][7][3][2]));
    }
    free(contiguous);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_references_agree_with_the_cpu),
        cmocka_unit_test(one_wrong_value_is_found),
        cmocka_unit_test(fills_hold_what_they_say),
        cmocka_unit_test(values_do_not_depend_on_the_layout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

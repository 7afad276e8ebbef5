// Values at the edges: overflow, rounding ties, far positions, bad indices and tied keys.
#include <math.h>
#include <string.h>

#include "support/compare.h"
#include "support/values.h"

// The first output. The caller frees it.
static float *run(scene_builder *build, const void *parameters, ggml_backend_t backend) {
    struct scene *scene = scene_create(&(struct recipe){build, parameters}, backend);
    scene_compute(scene);
    float *values = values_read(scene->outputs[0]);
    scene_destroy(scene);
    return values;
}

static struct ggml_tensor *given(struct scene *scene, enum ggml_type type, struct shape shape,
                                 const float *values) {
    struct ggml_tensor *tensor = scene_input(scene, type, shape);
    scene_set_values(scene, values);
    return tensor;
}

static const float arguments[] = {
    0,     1e-30F, 1e-7F,        1e-3F,      0.3F,     0.4F,   0.49999997F, 0.5F,   0.9999F,
    1,     1.5F,   2.5F,         3.1415927F, 9,        -0.0F,  -1e-30F,     -1e-7F, -1e-3F,
    -0.3F, -0.4F,  -0.49999997F, -0.5F,      -0.9999F, -1,     -1.5F,       -2.5F,  -3.1415927F,
    -9,    19,     21,           45,         80,       90,     200,         70000,  1e7F,
    1e12F, 1e19F,  1e27F,        3e38F,      -19,      -21,    -45,         -80,    -90,
    -200,  -70000, -1e7F,        -1e12F,     -1e19F,   -1e27F, -3e38F};

struct function {
    struct ggml_tensor *(*apply)(struct ggml_context *context, struct ggml_tensor *x);
    double absolute_error; // where the CPU's own formula is no better
};

static void build_function(struct scene *scene) {
    const struct function *function = scene->parameters;
    scene_output(scene, function->apply(scene->context,
                                        given(scene, GGML_TYPE_F32, SHAPE(COUNT_OF(arguments)), arguments)));
}

static void functions_hold_over_the_whole_range(void **state) {
    (void)state;
    // The CPU looks GELU up in an f16 table, and subtracts nearly equal numbers in EXPM1 and GELU_ERF.
    static const struct function functions[] = {{ggml_tanh},
                                                {ggml_elu},
                                                {ggml_sigmoid},
                                                {ggml_silu},
                                                {ggml_softplus, HOST_SOFTPLUS_ERROR},
                                                {ggml_exp},
                                                {ggml_expm1, 1e-7},
                                                {ggml_gelu, 1e-3},
                                                {ggml_gelu_erf, 1e-6},
                                                {ggml_round},
                                                {ggml_sqrt},
                                                {ggml_log},
                                                {ggml_sin, 1e-8},
                                                {ggml_cos, 1e-8}};
    for (size_t f = 0; f < COUNT_OF(functions); f++) {
        float *actual = run(build_function, &functions[f], scoria_backend());
        float *expected = run(build_function, &functions[f], cpu_backend());
        for (size_t i = 0; i < COUNT_OF(arguments); i++) {
            // Vulkan's exp may be off by 2|x| units in the last place, and may flush subnormals.
            const double allowed = 2e-5 * fabsf(expected[i]) + functions[f].absolute_error + 1e-35;
            if (!value_is_close(actual[i], expected[i], allowed)) {
                fail_msg("function %zu of %g is %.9g, not %.9g", f, arguments[i], actual[i], expected[i]);
            }
        }
        free(actual);
        free(expected);
    }
}

#define VALUES_OF_16_BITS ((int64_t)1 << 16)

// Every value of the 16-bit type, the tie between it and the next, and the floats on each side of that tie.
static void build_conversion(struct scene *scene) {
    static float values[VALUES_OF_16_BITS][4];
    const enum ggml_type type = *(const enum ggml_type *)scene->parameters;
    for (int64_t bits = 0; bits < VALUES_OF_16_BITS; bits++) {
        const uint16_t neighbours[2] = {bits, bits + 1};
        float ends[2];
        ggml_get_type_traits(type)->to_float(neighbours, ends, 2);
        const bool overflows = type == GGML_TYPE_F16 && isinf(ends[1]);
        const float tie = ends[0] / 2 + (overflows ? copysignf(65536, ends[0]) : ends[1]) / 2;
        memcpy(values[bits], (float[]){ends[0], tie, nextafterf(tie, 0), nextafterf(tie, 2 * tie)},
               sizeof *values);
    }
    struct ggml_tensor *source =
        given(scene, GGML_TYPE_F32, SHAPE(4 * VALUES_OF_16_BITS), (const float *)values);
    scene_output(scene, ggml_cast(scene->context, source, type));
}

static void conversion_rounds_to_nearest_even(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_conversion, &(enum ggml_type){GGML_TYPE_F16}, 1, EXACT);
    assert_seeds_match_cpu(build_conversion, &(enum ggml_type){GGML_TYPE_BF16}, 1, EXACT);
}

static void build_far_rope(struct scene *scene) {
    struct ggml_tensor *x = scene_input(scene, GGML_TYPE_F32, SHAPE(128, 1, 64));
    struct ggml_tensor *positions = scene_input(scene, GGML_TYPE_I32, SHAPE(64));
    scene_set_range(scene, 200000, 262144);
    scene_output(scene, ggml_rope_ext(scene->context, x, positions, NULL, 128, GGML_ROPE_TYPE_NEOX, 0, 1e7F,
                                      1, 0, 1, 0, 0));
}

static void rope_is_accurate_far_into_a_context(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_far_rope, NULL, 2, F32_ROUNDING);
}

static void build_masked_soft_max(struct scene *scene) {
    static const float mask[] = {0,         -INFINITY, -INFINITY, -INFINITY, -INFINITY,
                                 -INFINITY, -3,        0,         -INFINITY, -1};
    struct ggml_tensor *x = scene_input(scene, GGML_TYPE_F32, SHAPE(5, 2, 6));
    const float largest = *(const float *)scene->parameters;
    scene_set_range(scene, -largest, largest);
    struct ggml_tensor *result =
        ggml_soft_max_ext(scene->context, x, given(scene, GGML_TYPE_F16, SHAPE(5, 2), mask), 0.5F, 8);
    ggml_soft_max_add_sinks(result, scene_input(scene, GGML_TYPE_F32, SHAPE(6)));
    scene_output(scene, result);
}

static void soft_max_survives_masks_and_huge_logits(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_masked_soft_max, &(float){1}, 2, F32_ROUNDING);
    assert_seeds_match_cpu(build_masked_soft_max, &(float){1e30F}, 2, F32_ROUNDING);
}

struct scaled_row {
    struct ggml_tensor *(*norm)(struct ggml_context *context, struct ggml_tensor *x, float epsilon);
    int64_t columns;
    float magnitude, epsilon;
};

// Values of one magnitude and alternating signs.
static void build_scaled_row(struct scene *scene) {
    static float values[20000];
    const struct scaled_row *row = scene->parameters;
    for (int64_t i = 0; i < row->columns; i++) {
        values[i] = i % 2 ? -row->magnitude : row->magnitude;
    }
    scene_output(scene, row->norm(scene->context, given(scene, GGML_TYPE_F32, SHAPE(row->columns), values),
                                  row->epsilon));
}

static void norms_hold_where_the_squares_leave_f32(void **state) {
    (void)state;
    static const struct {
        float magnitude, epsilon;
    } scales[] = {{1.5e19F, 1e-6F}, {1.5e19F, 0}, {1e30F, 1e-6F}, {1e-21F, 0}, {1e-35F, 0}};
    static const struct scaled_row rows[] = {{ggml_rms_norm, 4}, {ggml_rms_norm, 20000},
                                             {ggml_norm, 4},     {ggml_norm, 20000},
                                             {ggml_l2_norm, 4},  {ggml_l2_norm, 20000}};
    for (size_t i = 0; i < COUNT_OF(rows) * COUNT_OF(scales); i++) {
        struct scaled_row row = rows[i / COUNT_OF(scales)];
        row.magnitude = scales[i % COUNT_OF(scales)].magnitude;
        row.epsilon = scales[i % COUNT_OF(scales)].epsilon;
        const double expected = row.norm == ggml_l2_norm ? 1 / sqrt((double)row.columns) : 1;
        float *actual = run(build_scaled_row, &row, scoria_backend());
        for (int64_t column = 0; column < row.columns; column++) {
            if (!value_is_close(column % 2 ? -actual[column] : actual[column], expected, 1e-5 * expected)) {
                fail_msg("case %zu: column %lld is %g, not of size %g", i, (long long)column, actual[column],
                         expected);
            }
        }
        free(actual);
    }
}

static void build_normed_rope(struct scene *scene) {
    const float magnitude = *(const float *)scene->parameters;
    struct ggml_tensor *heads = scene_input(scene, GGML_TYPE_F32, SHAPE(64, 2, 3));
    scene_set_range(scene, -magnitude, magnitude);
    heads = ggml_rms_norm(scene->context, heads, magnitude > 1 ? 1e-6F : 0);
    struct ggml_tensor *positions = scene_input(scene, GGML_TYPE_I32, SHAPE(3));
    scene_set_range(scene, 0, 9);
    scene_output(scene, ggml_rope(scene->context, heads, positions, 64, GGML_ROPE_TYPE_NEOX));
}

static void so_does_the_norm_before_a_rope(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_normed_rope, &(float){1.5e19F}, 1, F32_ROUNDING);
    assert_seeds_match_cpu(build_normed_rope, &(float){1e-16F}, 1, F32_ROUNDING);
}

#define MOST_TERMS 150000

// Like a sampler's probabilities: a few large ones, many that the sum hardly feels, and zeros.
static void build_running_sum(struct scene *scene) {
    static float terms[MOST_TERMS];
    const int64_t count = *(const int64_t *)scene->parameters;
    for (int64_t i = 0; i < count; i++) {
        terms[i] = random_flag(&scene->random) ? 0 : expf(random_float(&scene->random, -24, 0));
    }
    scene_output(scene, ggml_cumsum(scene->context, given(scene, GGML_TYPE_F32, SHAPE(count), terms)));
}

static void a_running_sum_never_falls_and_a_zero_leaves_it(void **state) {
    (void)state;
    static const int64_t counts[] = {1000, 50000, MOST_TERMS};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        struct scene *scene = scene_create(&(struct recipe){build_running_sum, &counts[i]}, scoria_backend());
        scene_compute(scene);
        float *terms = values_read(scene->inputs[0].tensor), *sums = values_read(scene->outputs[0]);
        double exact = terms[0];
        for (int64_t at = 1; at < counts[i]; at++) {
            exact += terms[at];
            assert_true(terms[at] == 0 ? sums[at] == sums[at - 1] : sums[at] >= sums[at - 1]);
            assert_true(value_is_close(sums[at], exact, F32_ROUNDING * exact));
        }
        free(terms);
        free(sums);
        scene_destroy(scene);
    }
}

static void build_stray_experts(struct scene *scene) {
    static const float ids[] = {1, -1, 2}, rows[] = {1, 2, 3}, biases[] = {10, 20};
    scene_output(scene, ggml_add_id(scene->context, given(scene, GGML_TYPE_F32, SHAPE(1, 3), rows),
                                    given(scene, GGML_TYPE_F32, SHAPE(1, 2), biases),
                                    given(scene, GGML_TYPE_I32, SHAPE(3), ids)));
}

static void only_minus_one_stands_for_no_expert(void **state) {
    (void)state;
    float *actual = run(build_stray_experts, NULL, scoria_backend());
    assert_true(actual[0] == 21 && actual[1] == 2 && isnan(actual[2]));
    free(actual);
}

struct sort {
    int64_t columns, rows, kept; // all are kept by ARGSORT, fewer by TOP_K
};

static void build_sort(struct scene *scene) {
    static const float levels[] = {-INFINITY, -2, -0.0F, 0, 1e-3F, 3, INFINITY};
    static float values[2 * 2500];
    const struct sort *sort = scene->parameters;
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        values[i] = random_flag(&scene->random) ? RANDOM_ITEM(&scene->random, levels)
                                                : random_float(&scene->random, -4, 4);
    }
    struct ggml_tensor *x = scene_view(scene, GGML_TYPE_F32, SHAPE(sort->columns, 1, sort->rows), LAYOUT_ANY);
    scene_set_values(scene, values);
    scene_output(scene, sort->kept < sort->columns ? ggml_top_k(scene->context, x, (int)sort->kept)
                                                   : ggml_argsort(scene->context, x, GGML_SORT_ORDER_DESC));
}

static int64_t rank_of(const float *row, int64_t columns, int64_t column) {
    int64_t rank = 0;
    for (int64_t other = 0; other < columns; other++) {
        rank += row[other] > row[column] || (row[other] == row[column] && other < column);
    }
    return rank;
}

static void sorting_keeps_ties_in_column_order(void **state) {
    (void)state;
    static const struct sort sorts[] = {{1, 2, 1},    {7, 3, 7},     {256, 2, 256},
                                        {512, 2, 10}, {513, 2, 513}, {2500, 2, 2500}};
    for (const struct sort *sort = sorts; sort < sorts + COUNT_OF(sorts); sort++) {
        struct scene *scene = scene_create(&(struct recipe){build_sort, sort}, scoria_backend());
        scene_compute(scene);
        float *values = values_read(scene->inputs[0].tensor), *order = values_read(scene->outputs[0]);
        for (int64_t i = 0; i < sort->kept * sort->rows; i++) {
            assert_true(order[i] >= 0 && order[i] < (float)sort->columns);
            assert_int_equal(
                rank_of(values + i / sort->kept * sort->columns, sort->columns, (int64_t)order[i]),
                i % sort->kept);
        }
        free(values);
        free(order);
        scene_destroy(scene);
    }
}

static void build_normed_tokens(struct scene *scene) {
    struct ggml_tensor *x =
        scene_input(scene, GGML_TYPE_F32, SHAPE(1024, *(const int64_t *)scene->parameters));
    scene_output(scene, ggml_soft_max(scene->context, ggml_rms_norm(scene->context, x, 1e-6F)));
}

static void a_token_gets_the_same_bits_in_any_batch(void **state) {
    (void)state;
    float *alone = run(build_normed_tokens, &(int64_t){1}, scoria_backend());
    float *in_batch = run(build_normed_tokens, &(int64_t){8}, scoria_backend());
    assert_memory_equal(alone, in_batch, 1024 * sizeof(float));
    free(alone);
    free(in_batch);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_hold_over_the_whole_range),
        cmocka_unit_test(conversion_rounds_to_nearest_even),
        cmocka_unit_test(rope_is_accurate_far_into_a_context),
        cmocka_unit_test(soft_max_survives_masks_and_huge_logits),
        cmocka_unit_test(norms_hold_where_the_squares_leave_f32),
        cmocka_unit_test(so_does_the_norm_before_a_rope),
        cmocka_unit_test(a_running_sum_never_falls_and_a_zero_leaves_it),
        cmocka_unit_test(only_minus_one_stands_for_no_expert),
        cmocka_unit_test(sorting_keeps_ties_in_column_order),
        cmocka_unit_test(a_token_gets_the_same_bits_in_any_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

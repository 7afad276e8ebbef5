// The ops of src/ops/arrange and src/ops/algebra, ARGMAX and CUMSUM, on views with NaN all round them.
#include <math.h>

#include "support/compare.h"

#define SEEDS 10

static int draw(struct scene *scene, int64_t least, int64_t most) {
    return (int)random_integer(&scene->random, least, most);
}

// Half of the rows are whole vec4s, so that both the vec4 and the scalar kernels run.
static struct shape small_shape(struct scene *scene) {
    const int columns = draw(scene, 1, 9), rows = draw(scene, 1, 7), planes = draw(scene, 1, 5);
    return SHAPE(scene->seed % 2 ? columns : 4 * columns, rows, planes, draw(scene, 1, 2));
}

static struct ggml_tensor *view_up_to(struct scene *scene, struct shape shape, enum case_layout loosest) {
    return scene_operand(scene, GGML_TYPE_F32, shape,
                         (enum case_layout)draw(scene, LAYOUT_CONTIGUOUS, loosest));
}

static void build_shifts(struct scene *scene) {
    struct ggml_context *context = scene->context;
    const struct shape shape = small_shape(scene);
    int pads[8], shifts[4];
    for (int i = 0; i < 8; i++) {
        pads[i] = draw(scene, 0, shape.ne[i / 2] - 1);
        shifts[i / 2] = draw(scene, 1 - shape.ne[i / 2], shape.ne[i / 2] - 1);
    }
    struct ggml_tensor *x = view_up_to(scene, shape, LAYOUT_ANY);
    scene_output(scene, ggml_pad_ext(context, x, pads[0], pads[1], pads[2], pads[3], pads[4], pads[5],
                                     pads[6], pads[7]));
    scene_output(scene, ggml_pad_ext(context, x, -pads[0], 4, 1, -pads[3], 0, 0, 0, 0));
    scene_output(scene, ggml_pad_ext_circular(context, x, pads[0], pads[1], pads[2], pads[3], pads[4],
                                              pads[5], pads[6], pads[7]));
    scene_output(scene, ggml_roll(context, view_up_to(scene, shape, LAYOUT_PACKED_ROWS), shifts[0], shifts[1],
                                  shifts[2], shifts[3]));
    scene_output(scene,
                 ggml_pad_reflect_1d(context, scene_input(scene, GGML_TYPE_F32, shape), pads[0], pads[1]));
}

static void build_bands(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct shape shape = small_shape(scene);
    const int past = draw(scene, 0, shape.ne[0]);
    scene_output(scene, ggml_diag_mask_inf(context, view_up_to(scene, shape, LAYOUT_ANY), past));
    scene_output(scene, ggml_diag_mask_zero_inplace(context, scene_input(scene, GGML_TYPE_F32, shape), past));
    shape.ne[1] = shape.ne[0];
    scene_output(scene, ggml_tri(context, scene_input(scene, GGML_TYPE_F32, shape),
                                 (enum ggml_tri_type)(scene->seed / 2 % 4)));
    shape.ne[1] = 1;
    scene_output(scene, ggml_diag(context, view_up_to(scene, shape, LAYOUT_ANY)));
    scene_output(scene, ggml_arange(context, -3.5F, (float)past * 40, 0.25F));
}

static void elements_move_to_their_places(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_shifts, NULL, SEEDS, EXACT);
    assert_seeds_match_cpu(build_bands, NULL, SEEDS, EXACT);
}

static void build_groups(struct scene *scene) {
    struct ggml_tensor *x = scene_input(scene, GGML_TYPE_F32, SHAPE(5, 4, 7, 2));
    scene_set_range(scene, 1, 4);
    scene_output(scene, ggml_group_norm(scene->context, x, (int)scene->seed + 1, 1e-3F));
}

static void groups_may_be_unequal_or_empty(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_groups, NULL, 8, F32_ROUNDING);
}

// Whole numbers, so that every sum is exact and the largest value has ties. The second row is minus infinity.
static void build_long_rows(struct scene *scene) {
    enum { LONGEST = 20481, ROWS = 3 };
    static const int64_t lengths[] = {1, 7, 64, 4096, 4100, LONGEST};
    static float values[LONGEST * ROWS];
    const int64_t columns = lengths[scene->seed];
    for (int64_t i = 0; i < columns * ROWS; i++) {
        values[i] = i / columns == 1 ? -INFINITY : (float)draw(scene, -200, 100);
    }
    struct ggml_tensor *x = view_up_to(scene, SHAPE(columns, ROWS), LAYOUT_ANY);
    scene_set_values(scene, values);
    scene_output(scene, ggml_cumsum(scene->context, x));
    scene_output(scene, ggml_argmax(scene->context, x));
}

static void running_sums_and_maxima_span_long_rows(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_long_rows, NULL, 6, EXACT);
}

static void build_outer_product(struct scene *scene) {
    static const enum ggml_type types[] = {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_Q8_0};
    const enum ggml_type type = types[scene->seed % COUNT_OF(types)];
    struct shape shape = small_shape(scene);
    shape.ne[0] *= ggml_blck_size(type);
    struct ggml_tensor *left = scene_operand(scene, type, shape, LAYOUT_SPACED_ROWS);
    shape.ne[0] = draw(scene, 1, 9);
    if (type == GGML_TYPE_F32) { // the CPU broadcasts no other type
        shape.ne[2] *= draw(scene, 1, 3);
        shape.ne[3] *= draw(scene, 1, 2);
    }
    scene_output(scene, ggml_out_prod(scene->context, left, view_up_to(scene, shape, LAYOUT_ANY)));
}

// The matrix is well conditioned, and NaN above its diagonal.
static void build_system(struct scene *scene) {
    enum { MOST_ROWS = 49, MATRICES = 4 };
    static const int64_t sizes[] = {1, 16, 17, MOST_ROWS};
    static float values[MOST_ROWS * MOST_ROWS * MATRICES];
    const int64_t rows = sizes[scene->seed];
    for (int64_t i = 0; i < rows * rows * MATRICES; i++) {
        const int64_t column = i % rows, row = i / rows % rows;
        values[i] =
            column > row ? NAN : random_float(&scene->random, -0.2F, 0.2F) + (column == row ? 1.0F : 0);
    }
    struct ggml_tensor *matrix = scene_input(scene, GGML_TYPE_F32, SHAPE(rows, rows, 2, 2));
    scene_set_values(scene, values);
    struct ggml_tensor *given = scene_input(scene, GGML_TYPE_F32, SHAPE(draw(scene, 1, 300), rows, 2, 2));
    scene_output(scene, ggml_solve_tri(scene->context, matrix, given, true, true, false));
}

static void products_and_solutions_match(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_outer_product, NULL, SEEDS, F32_ROUNDING);
    assert_seeds_match_cpu(build_system, NULL, 4, F32_ROUNDING);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elements_move_to_their_places),
        cmocka_unit_test(groups_may_be_unequal_or_empty),
        cmocka_unit_test(running_sums_and_maxima_span_long_rows),
        cmocka_unit_test(products_and_solutions_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

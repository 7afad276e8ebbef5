// The fast transform against the CPU's, and the plain matmul that takes over where it does not fit.
#include <math.h>

#include "support/compare.h"

struct rotation {
    int64_t size, rows;
    enum case_layout layout;
    const float *matrix; // NULL: random, which only a backend that takes the hint can stand
};

static void build_rotation(struct scene *scene) {
    const struct rotation *rotation = scene->parameters;
    struct ggml_tensor *matrix = scene_input(scene, GGML_TYPE_F32, SHAPE(rotation->size, rotation->size));
    scene_set_values(scene, rotation->matrix);
    struct ggml_tensor *rows =
        scene_operand(scene, GGML_TYPE_F32, SHAPE(rotation->size, rotation->rows, 2), rotation->layout);
    struct ggml_tensor *result = ggml_mul_mat(scene->context, matrix, rows);
    ggml_mul_mat_set_hint(result, GGML_HINT_SRC0_IS_HADAMARD);
    scene_output(scene, result);
}

static void the_transform_does_not_read_the_matrix(void **state) {
    (void)state;
    for (int64_t size = 4; size <= 2048; size *= 2) {
        assert_seeds_match_cpu(build_rotation, &(struct rotation){size, size % 3 * 7}, 1, F32_ROUNDING);
    }
}

static void rows_with_any_strides_are_right(void **state) {
    (void)state;
    enum { SIZE = 64 };
    static float matrix[SIZE * SIZE];
    for (unsigned i = 0; i < SIZE * SIZE; i++) {
        matrix[i] = (__builtin_parity((i / SIZE) & (i % SIZE)) ? -1.0F : 1.0F) / sqrtf(SIZE);
    }
    for (enum case_layout layout = LAYOUT_SPACED_ROWS; layout <= LAYOUT_ANY; layout++) {
        assert_seeds_match_cpu(build_rotation, &(struct rotation){SIZE, 3, layout, matrix}, 4, F32_ROUNDING);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_transform_does_not_read_the_matrix),
                                       cmocka_unit_test(rows_with_any_strides_are_right)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

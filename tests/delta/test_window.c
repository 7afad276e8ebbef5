// ACC and SET with random windows. On one thread the CPU applies a window that meets itself in index order.
#include "support/compare.h"

enum window_kind { NESTED, ANY_STRIDES };

// In elements. Nested axes come in any order, each clear of those before it.
static void draw_strides(uint64_t *random, enum window_kind kind, struct shape shape, int64_t strides[4]) {
    const int64_t turn = random_integer(random, 0, 2);
    const int64_t step = random_integer(random, 1, 2);
    int64_t clear = shape.ne[0];
    strides[0] = 1;
    for (int64_t i = 0; i < 3; i++) {
        const int64_t dim = 1 + (turn + i * step) % 3;
        strides[dim] = kind == NESTED ? clear + random_integer(random, 0, 3) : random_integer(random, 0, 24);
        clear += strides[dim] * (shape.ne[dim] - 1);
    }
}

static void build_window(struct scene *scene) {
    uint64_t *random = &scene->random;
    struct shape shape;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        shape.ne[dim] = random_integer(random, 1, dim ? 4 : 20);
    }
    int64_t strides[4];
    draw_strides(random, *(const enum window_kind *)scene->parameters, shape, strides);
    const bool add = random_flag(random);
    const bool in_place = random_flag(random);
    const enum ggml_type type = !add && random_flag(random) ? GGML_TYPE_I32 : GGML_TYPE_F32;
    const int64_t offset = random_integer(random, 0, 9);

    struct ggml_tensor *update = scene_operand(scene, type, shape, LAYOUT_ANY);
    scene_set_range(scene, -1000, 1000);
    int64_t size = offset + 1 + random_integer(random, 0, 1) * 300;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        size += strides[dim] * (shape.ne[dim] - 1);
    }
    struct ggml_tensor *base =
        scene_input(scene, type, SHAPE((int64_t)max_u64(size, ggml_nelements(update))));
    scene_set_range(scene, -1000, 1000);
    scene_output(scene, (add        ? in_place ? ggml_acc_inplace : ggml_acc
                         : in_place ? ggml_set_inplace
                                    : ggml_set)(scene->context, base, update, 4 * strides[1], 4 * strides[2],
                                                4 * strides[3], 4 * offset));
}

static void nested_windows(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_window, &(enum window_kind){NESTED}, 150, EXACT);
}

static void windows_that_interleave_or_overlap(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_window, &(enum window_kind){ANY_STRIDES}, 150, F32_ROUNDING);
}

static void bad_windows_are_declined(void **state) {
    (void)state;
    struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = MIB, .no_alloc = true});
    struct ggml_tensor *base = ggml_new_tensor_2d(context, GGML_TYPE_F32, 8, 4);
    struct ggml_tensor *update = ggml_new_tensor_2d(context, GGML_TYPE_F32, 4, 4);
    assert_true(ggml_backend_supports_op(scoria_backend(), ggml_acc(context, base, update, 32, 0, 0, 16)));
    assert_false(ggml_backend_supports_op(scoria_backend(), ggml_acc(context, base, update, 32, 0, 0, 20)));
    assert_false(ggml_backend_supports_op(scoria_backend(), ggml_set(context, base, update, 32, 0, 0, 2)));
    assert_false(ggml_backend_supports_op(scoria_backend(), ggml_set(context, base, update, 30, 0, 0, 0)));
    assert_false(ggml_backend_supports_op(scoria_backend(),
                                          ggml_set(context, base, update, (size_t)1 << 31, 0, 0, 0)));
    ggml_free(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(nested_windows),
                                       cmocka_unit_test(windows_that_interleave_or_overlap),
                                       cmocka_unit_test(bad_windows_are_declined)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

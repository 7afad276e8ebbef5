// Nodes whose result has elements though a source has none. A grid axis of 0 counts as 1, so a lowering that
// overlooks this launches a workgroup on bytes that are not its own.
#include "support/compare.h"

static const struct shape whole = {{20, 3, 2, 2}};

static struct ggml_tensor *emptied(struct scene *scene, struct ggml_tensor *tensor, int dim) {
    struct shape shape = SHAPE(tensor->ne[0], tensor->ne[1], tensor->ne[2], tensor->ne[3]);
    shape.ne[dim] = 0;
    return ggml_view_4d(scene->context, tensor, shape.ne[0], shape.ne[1], shape.ne[2], shape.ne[3],
                        tensor->nb[1], tensor->nb[2], tensor->nb[3], 0);
}

static struct ggml_tensor *no_floats(struct scene *scene, int dim) {
    return emptied(scene, scene_input(scene, GGML_TYPE_F32, whole), dim);
}

static void build_set_rows(struct scene *scene) {
    const enum ggml_type type = *(const enum ggml_type *)scene->parameters;
    struct ggml_tensor *target = scene_input(scene, type, SHAPE(32, 4, 2));
    struct ggml_tensor *source = scene_input(scene, GGML_TYPE_F32, SHAPE(32, 2, 2));
    struct ggml_tensor *indices = scene_input(scene, GGML_TYPE_I64, SHAPE(2));
    scene_set_distinct(scene, 4);
    scene_output(
        scene, ggml_set_rows(scene->context, target, emptied(scene, source, 1), emptied(scene, indices, 0)));
}

static void set_rows_of_no_rows_changes_nothing(void **state) {
    (void)state;
    static const enum ggml_type types[] = {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_Q8_0};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        assert_seeds_match_cpu(build_set_rows, &types[i], 1, EXACT);
    }
}

static void build_joins(struct scene *scene) {
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        struct ggml_tensor *some = scene_input(scene, GGML_TYPE_F32, whole), *none = no_floats(scene, dim);
        scene_output(scene, ggml_concat(scene->context, some, none, dim));
        scene_output(scene, ggml_concat(scene->context, none, some, dim));
    }
}

static void a_join_with_nothing_is_a_copy(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_joins, NULL, 1, EXACT);
}

typedef struct ggml_tensor *window_op(struct ggml_context *context, struct ggml_tensor *base,
                                      struct ggml_tensor *update, size_t nb1, size_t nb2, size_t nb3,
                                      size_t offset);

static void build_windows(struct scene *scene) {
    window_op *const ops[] = {ggml_acc, ggml_acc_inplace, ggml_set, ggml_set_inplace};
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        for (size_t i = 0; i < COUNT_OF(ops); i++) {
            struct ggml_tensor *base = scene_input(scene, GGML_TYPE_F32, whole);
            scene_output(scene, ops[i](scene->context, base, no_floats(scene, dim), base->nb[1], base->nb[2],
                                       base->nb[3], 0));
        }
    }
}

static void an_empty_window_leaves_the_base(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_windows, NULL, 1, EXACT);
}

static void build_sums(struct scene *scene) {
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        scene_output(scene, ggml_sum(scene->context, no_floats(scene, dim)));
    }
    scene_output(scene, ggml_sum_rows(scene->context, no_floats(scene, 0)));
}

static void the_sum_of_nothing_is_zero(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_sums, NULL, 1, EXACT);
}

// Sampling on the device pads the logits of a batch that has no outputs.
static void build_pads(struct scene *scene) {
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        scene_output(scene, ggml_pad(scene->context, no_floats(scene, dim), 4, 1, 1, 1));
    }
}

static void padding_nothing_gives_zeros(void **state) {
    (void)state;
    struct scene *scene = scene_create(&(struct recipe){build_pads}, scoria_backend());
    for (int i = 0; i < scene->output_count; i++) {
        assert_true(ggml_backend_supports_op(scene->backend, scene->outputs[i]));
    }
    scene_destroy(scene);
    assert_seeds_match_cpu(build_pads, NULL, 1, EXACT);
}

static void build_reads_of_nothing(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *x = scene_input(scene, GGML_TYPE_F32, SHAPE(64, 2));
    struct ggml_tensor *cache = emptied(scene, scene_input(scene, GGML_TYPE_F16, SHAPE(64, 8)), 1);
    scene_output(scene, ggml_mul_mat(context, no_floats(scene, 0), no_floats(scene, 0)));
    scene_output(scene, ggml_get_rows(context, cache, scene_input(scene, GGML_TYPE_I32, SHAPE(2))));
    scene_output(scene, ggml_flash_attn_ext(context, x, cache, cache, NULL, 1, 0, 0));
}

static void matmuls_and_look_ups_in_nothing_are_declined(void **state) {
    (void)state;
    struct scene *scene = scene_create(&(struct recipe){build_reads_of_nothing}, scoria_backend());
    for (int i = 0; i < scene->output_count; i++) {
        assert_false(ggml_backend_supports_op(scene->backend, scene->outputs[i]));
    }
    scene_destroy(scene);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(set_rows_of_no_rows_changes_nothing),
        cmocka_unit_test(a_join_with_nothing_is_a_copy),
        cmocka_unit_test(an_empty_window_leaves_the_base),
        cmocka_unit_test(the_sum_of_nothing_is_zero),
        cmocka_unit_test(padding_nothing_gives_zeros),
        cmocka_unit_test(matmuls_and_look_ups_in_nothing_are_declined),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

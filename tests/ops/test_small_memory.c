// Under SCORIA_TEST=small-memory, a lowering that needs temporaries works in pieces on small tensors, or
// declines.
#include "support/compare.h"

#define COLUMNS 600 // more than a workgroup sorts, so that runs are merged in temporaries

static void build_sort(struct scene *scene) {
    struct ggml_tensor *rows = scene_input(scene, GGML_TYPE_F32, *(const struct shape *)scene->parameters);
    scene_output(scene, ggml_argsort(scene->context, rows, GGML_SORT_ORDER_DESC));
}

static void a_sort_takes_its_rows_in_pieces(void **state) {
    (void)state;
    const struct recipe recipe = {build_sort, &SHAPE(COLUMNS, 5)};
    struct scene *scene = scene_create(&recipe, scoria_backend());
    struct scene *piece = scene_create(&(struct recipe){build_sort, &SHAPE(COLUMNS, 2)}, scoria_backend());
    assert_int_equal(scene_dispatch_count(scene), 3 * scene_dispatch_count(piece));
    scene_destroy(piece);
    scene_compute(scene);
    assert_scene_matches_cpu(scene, &recipe, EXACT);
    scene_destroy(scene);
}

static void a_row_that_does_not_fit_is_declined(void **state) {
    (void)state;
    struct scene *scene = scene_create(&(struct recipe){build_sort, &SHAPE(8192)}, scoria_backend());
    assert_false(ggml_backend_supports_op(scene->backend, scene->outputs[0]));
    scene_destroy(scene);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_sort_takes_its_rows_in_pieces),
                                       cmocka_unit_test(a_row_that_does_not_fit_is_declined)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

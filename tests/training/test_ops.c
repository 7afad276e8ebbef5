// The ops of a backward pass and of an optimiser, on views of any layout.
#include "cases/cpu.h"
#include "support/compare.h"

#define SEEDS 10
#define F32 GGML_TYPE_F32
#define SUM_ROUNDING 3e-5 // of some thousands of terms

static int draw(struct scene *scene, int least, int most) {
    return (int)random_integer(&scene->random, least, most);
}

// Rows for a subgroup and for a workgroup, aligned and not.
static struct shape draw_shape(struct scene *scene) {
    static const int columns[] = {3, 64, 2048, 2051};
    const int rows = draw(scene, 1, 5), planes = draw(scene, 1, 3);
    return SHAPE(columns[scene->seed % COUNT_OF(columns)], rows, planes, 2);
}

static struct ggml_tensor *operand(struct scene *scene, enum ggml_type type, struct shape shape, float least,
                                   float most) {
    struct ggml_tensor *tensor =
        scene_operand(scene, type, shape, scene->seed % 3 ? LAYOUT_ANY : LAYOUT_CONTIGUOUS);
    scene_set_range(scene, least, most);
    return tensor;
}

static void build_gradients(struct scene *scene) {
    struct ggml_context *context = scene->context;
    const struct shape shape = draw_shape(scene);
    struct ggml_tensor *gradient = operand(scene, F32, shape, -1, 1),
                       *x = operand(scene, F32, shape, -30, 30);
    struct ggml_tensor *labels = operand(scene, F32, shape, 0, 2 / (float)shape.ne[0]);
    scene_output(scene, ggml_silu_back(context, gradient, x));
    scene_output(scene, ggml_rms_norm_back(context, gradient, x, 0.5F));
    scene_output(scene, ggml_soft_max_ext_back(context, gradient, labels, 0.25F, 0));
    scene_output(scene, ggml_cross_entropy_loss(context, x, labels));
    scene_output(scene, ggml_cross_entropy_loss_back(context, scene_input(scene, F32, SHAPE(1)), x, labels));
}

static void build_sums(struct scene *scene) {
    struct ggml_context *context = scene->context;
    const struct shape shape = draw_shape(scene);
    struct ggml_tensor *x = operand(scene, F32, shape, 0, 1);
    struct shape reduced = shape;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        reduced.ne[dim] = draw(scene, 0, 1) ? 1 : shape.ne[dim];
    }
    scene_output(scene,
                 ggml_repeat_back(context, x, ggml_new_tensor(context, F32, GGML_MAX_DIMS, reduced.ne)));

    const int count = draw(scene, 1, 100);
    struct ggml_tensor *rows = operand(scene, F32, SHAPE(shape.ne[0], count), -1, 1);
    struct ggml_tensor *indices = operand(scene, GGML_TYPE_I32, SHAPE(count), 0, 8);
    scene_output(
        scene, ggml_get_rows_back(context, rows, indices, ggml_new_tensor_2d(context, F32, shape.ne[0], 11)));

    // The CPU misplaces the rows of a third dimension.
    struct ggml_tensor *guesses = operand(scene, GGML_TYPE_I32, SHAPE(shape.ne[0], count), 0, 3);
    scene_output(scene, ggml_count_equal(context, guesses,
                                         operand(scene, GGML_TYPE_I32, SHAPE(shape.ne[0], count), 0, 3)));
}

static struct ggml_tensor *between(struct scene *scene, struct shape shape, float least, float most) {
    struct ggml_tensor *tensor = scene_input(scene, F32, shape);
    scene_set_range(scene, least, most);
    return tensor;
}

// A moment is read before the step by a node that would fuse with one after it.
static void build_steps(struct scene *scene) {
    struct ggml_context *context = scene->context;
    const struct shape shape = draw_shape(scene);
    struct ggml_tensor *plain = between(scene, shape, -1, 1), *adaptive = between(scene, shape, -1, 1);
    struct ggml_tensor *gradient = operand(scene, F32, shape, -1, 1);
    struct ggml_tensor *mean = between(scene, shape, -1, 1), *square = between(scene, shape, 0, 1);
    ggml_set_param(plain);
    ggml_set_param(adaptive);
    struct ggml_tensor *normed = ggml_rms_norm(context, mean, 1e-3F);
    ggml_build_forward_expand(scene->graph, normed);
    scene_output(scene, ggml_opt_step_sgd(context, plain, gradient, between(scene, SHAPE(2), 0.1F, 0.9F)));
    scene_output(scene, ggml_opt_step_adamw(context, adaptive, gradient, mean, square,
                                            between(scene, SHAPE(7), 0.1F, 0.9F)));
    scene_output(scene, ggml_scale(context, normed, 2));
    scene_output(scene, mean);
    scene_output(scene, square);
}

static void gradients_match_the_cpu(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_gradients, NULL, SEEDS, SUM_ROUNDING);
}

static void sums_match_the_cpu(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_sums, NULL, SEEDS, SUM_ROUNDING);
}

static void a_step_changes_the_weights_and_the_moments(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_steps, NULL, SEEDS, F32_ROUNDING);
}

// The CPU backend gets this wrong, so the reference that self-tests and the checker use is tested too.
static void equal_elements_are_counted_in_every_plane(void **state) {
    (void)state;
    enum { ELEMENTS = 4 * 2 * 3 * 2, EQUAL = 7 };
    int32_t elements[2][ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++) {
        elements[0][i] = i;
        elements[1][i] = i >= ELEMENTS - EQUAL ? i : -1;
    }
    struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = MIB, .no_alloc = true});
    struct ggml_tensor *first = ggml_new_tensor_4d(context, GGML_TYPE_I32, 4, 2, 3, 2),
                       *second = ggml_dup_tensor(context, first),
                       *count = ggml_count_equal(context, first, second);
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, count);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, scoria_backend());
    ggml_backend_tensor_set(first, elements[0], 0, sizeof elements[0]);
    ggml_backend_tensor_set(second, elements[1], 0, sizeof elements[1]);
    assert_int_equal(ggml_backend_graph_compute(scoria_backend(), graph), GGML_STATUS_SUCCESS);
    int64_t on_device = 0, reference = 0;
    ggml_backend_tensor_get(count, &on_device, 0, sizeof on_device);
    assert_int_equal(on_device, EQUAL);

    first->data = elements[0];
    second->data = elements[1];
    count->data = &reference;
    first->buffer = second->buffer = count->buffer = NULL;
    assert_true(cpu_compute(cpu_backend(), count, &(struct error){0}));
    assert_int_equal(reference, EQUAL);
    ggml_backend_buffer_free(buffer);
    ggml_free(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_elements_are_counted_in_every_plane),
        cmocka_unit_test(gradients_match_the_cpu),
        cmocka_unit_test(sums_match_the_cpu),
        cmocka_unit_test(a_step_changes_the_weights_and_the_moments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

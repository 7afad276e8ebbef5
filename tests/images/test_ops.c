// The ops on images, with drawn geometry on views of any layout.
#include "support/compare.h"
#include "support/values.h"

#define SEEDS 12
#define F32 GGML_TYPE_F32

struct window {
    int size[2], taps[2], step[2], padding[2], dilation[2];
    int channels, batch;
};

static int draw(struct scene *scene, int least, int most) {
    return (int)random_integer(&scene->random, least, most);
}

// The taps and the steps are constants of some kernels, so they take few values.
static struct window draw_window(struct scene *scene) {
    struct window w = {.channels = draw(scene, 1, 11)};
    w.batch = draw(scene, 1, 2);
    for (int axis = 0; axis < 2; axis++) {
        w.taps[axis] = 3 - axis;
        w.step[axis] = draw(scene, 1, 3);
        w.padding[axis] = draw(scene, 0, 1);
        w.dilation[axis] = draw(scene, 1, 2);
        w.size[axis] = draw(scene, 5, 21);
    }
    return w;
}

#define GEOMETRY(w) (w).step[0], (w).step[1], (w).padding[0], (w).padding[1], (w).dilation[0], (w).dilation[1]

static struct ggml_tensor *operand(struct scene *scene, struct shape shape) {
    return scene_operand(scene, F32, shape, LAYOUT_ANY);
}

static struct ggml_tensor *image_of(struct scene *scene, const struct window *w) {
    return operand(scene, SHAPE(w->size[0], w->size[1], w->channels, w->batch));
}

static void build_patches(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct window w = draw_window(scene);
    struct ggml_tensor *image = image_of(scene, &w),
                       *line = operand(scene, SHAPE(w.size[0], w.channels, w.batch));
    struct ggml_tensor *kernel = scene_input(scene, F32, SHAPE(w.taps[0], w.taps[1], w.channels));
    struct ggml_tensor *line_kernel = scene_input(scene, F32, SHAPE(w.taps[0], w.channels));
    struct ggml_tensor *patches = ggml_im2col(context, kernel, image, GEOMETRY(w), true, GGML_TYPE_F16);
    scene_output(scene, patches);
    scene_output(scene, ggml_im2col(context, line_kernel, line, w.step[0], 0, w.padding[0], 0, w.dilation[0],
                                    0, false, F32));
    struct ggml_tensor *gradient =
        operand(scene, SHAPE(patches->ne[0], patches->ne[1], patches->ne[2], w.batch));
    scene_output(scene, ggml_im2col_back(context, gradient, kernel, image->ne, GEOMETRY(w), true));
    scene_output(scene, ggml_col2im_1d(context, scene_input(scene, F32, SHAPE(4LL * w.channels, w.size[0])),
                                       w.step[0], w.channels, w.padding[0]));
}

static void build_convolutions(struct scene *scene) {
    struct ggml_context *context = scene->context;
    const struct window w = draw_window(scene);
    struct ggml_tensor *image = image_of(scene, &w);
    struct ggml_tensor *dense = operand(scene, SHAPE(w.taps[0], w.taps[1], w.channels, 5));
    struct ggml_tensor *depthwise = operand(scene, SHAPE(w.taps[0], w.taps[1], 1, w.channels));
    struct ggml_tensor *transposed = operand(scene, SHAPE(w.taps[0], w.taps[1], 5, w.channels));
    scene_output(scene, ggml_conv_2d_direct(context, dense, image, GEOMETRY(w)));
    scene_output(scene, ggml_cont(context, ggml_conv_2d_dw_direct(context, depthwise, image, GEOMETRY(w))));
    scene_output(scene, ggml_conv_transpose_2d_p0(context, transposed, image, w.step[0]));
}

// These sizes take other paths: several rows for a thread, and a GEMM with col2im, in pieces where memory is
// small.
static void build_large_convolutions(struct scene *scene) {
    struct ggml_context *context = scene->context;
    const int step = 1 + (int)scene->seed % 2;
    struct ggml_tensor *image = operand(scene, SHAPE(67, 61, 70, (int64_t)step * step));
    struct ggml_tensor *depthwise = scene_input(scene, GGML_TYPE_F16, SHAPE(3, 5, 1, 70));
    scene_output(scene, ggml_conv_2d_dw_direct(context, depthwise, image, step, step, 1, 2, 1, 1));
    image = operand(scene, SHAPE(37, 29, 12, 2));
    scene_output(
        scene, ggml_conv_transpose_2d_p0(context, scene_input(scene, F32, SHAPE(4, 3, 43, 12)), image, step));
    image = operand(scene, SHAPE(900, 40));
    scene_output(scene,
                 ggml_conv_transpose_1d(context, scene_input(scene, F32, SHAPE(7, 33, 40)), image, 3, 0, 1));
}

static void large_convolutions_match_float64(void **state) {
    (void)state;
    for (int seed = 0; seed < 2; seed++) {
        struct scene *scene =
            scene_create(&(struct recipe){build_large_convolutions, NULL, seed}, scoria_backend());
        scene_compute(scene);
        assert_scene_matches_float64(scene);
        scene_destroy(scene);
    }
}

static void build_pooling(struct scene *scene) {
    struct ggml_context *context = scene->context;
    const struct window w = draw_window(scene);
    const enum ggml_op_pool kind = scene->seed % 2 ? GGML_OP_POOL_MAX : GGML_OP_POOL_AVG;
    const float across = (float)w.padding[0], down = (float)w.padding[1];
    struct ggml_tensor *image = image_of(scene, &w);
    struct ggml_tensor *pooled = ggml_pool_2d(context, image, kind, 3, 2, w.step[0], w.step[1], across, down);
    struct ggml_tensor *gradient = operand(scene, SHAPE(pooled->ne[0], pooled->ne[1], w.channels, w.batch));
    scene_output(scene, pooled);
    scene_output(scene,
                 ggml_pool_2d_back(context, gradient, image, kind, 3, 2, w.step[0], w.step[1], across, down));
    scene_output(scene, ggml_pool_1d(context, image, kind, 4, w.step[0], w.padding[0]));

    // Teams of lanes, on vec4s and on single elements. A mask leaves some windows without a finite score.
    struct ggml_tensor *scores =
        CASE_INPUT(&scene->seeded, {512, 3}, .least = 1, .most = 2,
                   .fill = kind == GGML_OP_POOL_MAX ? FILL_SPARSE_MASK : FILL_UNIFORM, .step = 2);
    scene_output(scene, ggml_pool_2d(context, scores, kind, 128, 1, 128, 1, 0, 0));
    scene_output(scene, ggml_pool_1d(context, scores, kind, 201, 50, 7));
}

static void build_upscaling(struct scene *scene) {
    static const uint32_t modes[] = {GGML_SCALE_MODE_NEAREST, GGML_SCALE_MODE_BILINEAR,
                                     GGML_SCALE_MODE_BICUBIC,
                                     GGML_SCALE_MODE_BILINEAR | GGML_SCALE_FLAG_ANTIALIAS};
    const struct window w = draw_window(scene);
    struct ggml_tensor *image = image_of(scene, &w);
    const int width = draw(scene, 1, 50), height = draw(scene, 1, 50), channels = draw(scene, 1, 15);
    for (size_t i = 0; i < 2 * COUNT_OF(modes); i++) {
        scene_output(scene, ggml_interpolate(scene->context, image, width, height, channels, 3,
                                             modes[i / 2] | (i % 2 ? GGML_SCALE_FLAG_ALIGN_CORNERS : 0)));
    }
}

static void build_timesteps(struct scene *scene) {
    struct ggml_tensor *timesteps = operand(scene, SHAPE(5));
    scene_set_range(scene, 0, 1000);
    scene_output(scene, ggml_timestep_embedding(scene->context, timesteps, 64 + (int)scene->seed, 10000));
}

static void patches_match_the_cpu(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_patches, NULL, SEEDS, F32_ROUNDING);
}

static void small_convolutions_match_the_cpu(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_convolutions, NULL, SEEDS, F32_ROUNDING);
}

static void pooling_matches_the_cpu(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_pooling, NULL, SEEDS, F32_ROUNDING);
}

static void upscaling_matches_the_cpu(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_upscaling, NULL, 4 * SEEDS, 4 * F32_ROUNDING);
}

// An angle of 1,000 has a last place of 6e-5.
static void timesteps_match_the_cpu(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_timesteps, NULL, 2, 3e-4);
}

static void build_empty_kernel(struct scene *scene) {
    struct ggml_tensor *kernel = scene_input(scene, F32, SHAPE(1, 1, 2, 3));
    kernel = ggml_view_4d(scene->context, kernel, 0, 1, 2, 3, kernel->nb[1], kernel->nb[2], kernel->nb[3], 0);
    scene_output(scene, ggml_conv_2d_direct(scene->context, kernel, scene_input(scene, F32, SHAPE(4, 4, 2)),
                                            1, 1, 0, 0, 1, 1));
}

static void an_empty_kernel_gives_zeros(void **state) {
    (void)state;
    struct scene *scene = scene_create(&(struct recipe){build_empty_kernel}, scoria_backend());
    scene_compute(scene);
    float *sums = values_read(scene->outputs[0]);
    for (int64_t i = 0; i < ggml_nelements(scene->outputs[0]); i++) {
        assert_true(sums[i] == 0);
    }
    free(sums);
    scene_destroy(scene);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patches_match_the_cpu),
        cmocka_unit_test(small_convolutions_match_the_cpu),
        cmocka_unit_test(large_convolutions_match_float64),
        cmocka_unit_test(pooling_matches_the_cpu),
        cmocka_unit_test(upscaling_matches_the_cpu),
        cmocka_unit_test(timesteps_match_the_cpu),
        cmocka_unit_test(an_empty_kernel_gives_zeros),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// Every variant of the implicit GEMM against float64. With the argument `full`, on more seeds and types.
#include "ops/table.h"
#include "support/compare.h"
#include "support/variants.h"

static int seed_count = 2;

// The sizes are drawn, and so is everything else that a kernel takes as an argument.
struct convolution {
    enum ggml_type kernel_type;
    int channels; // a multiple of 8 gives wide loads of the filters
    bool is_padded;
    float image_scale, kernel_scale;
};

static int draw(struct scene *scene, int least, int most) {
    return (int)random_integer(&scene->random, least, most);
}

static void build_convolution(struct scene *scene) {
    const struct convolution *c = scene->parameters;
    const int batch = draw(scene, 1, 3), filters = draw(scene, 1, 150);
    int taps[3], step[3], padding[3], dilation[3], size[3];
    for (int axis = 0; axis < 3; axis++) {
        taps[axis] = draw(scene, 1, 4 - axis);
        step[axis] = draw(scene, 1, 2);
        dilation[axis] = draw(scene, 1, 2);
        padding[axis] = c->is_padded ? draw(scene, axis == 0, 3 - axis) : 0;
        size[axis] = (taps[axis] - 1) * dilation[axis] + draw(scene, 1, axis ? 3 : 20);
    }
    struct ggml_tensor *kernel =
        CASE_INPUT(&scene->seeded, {taps[0], taps[1], taps[2], (int64_t)c->channels * filters},
                   c->kernel_type, .least = -c->kernel_scale, .most = c->kernel_scale);
    struct ggml_tensor *image =
        CASE_INPUT(&scene->seeded, {size[0], size[1], size[2], (int64_t)c->channels * batch}, GGML_TYPE_F32,
                   LAYOUT_ANY, -c->image_scale, c->image_scale);
    scene_output(scene, ggml_conv_3d_direct(scene->context, kernel, image, step[0], step[1], step[2],
                                            padding[0], padding[1], padding[2], dilation[0], dilation[1],
                                            dilation[2], c->channels, batch, filters));
}

static bool check(const struct convolution *c, ggml_backend_t backend, const char *variant) {
    bool has_run = true;
    for (int seed = 0; has_run && seed < seed_count; seed++) {
        struct scene *scene =
            scene_create(&(struct recipe){build_convolution, c, seed + c->channels}, backend);
        has_run = scene_runs_forced(scene, variant);
        if (has_run) {
            scene_compute(scene);
            assert_scene_matches_float64(scene);
        }
        scene_destroy(scene);
    }
    return has_run;
}

static void every_variant_matches_float64(void **state) {
    (void)state;
    static const struct convolution convolutions[] = {
        {GGML_TYPE_F32, 16, true, 1, 1},
        // These are beyond f16 either way, so the matrix kernels must scale them.
        {GGML_TYPE_F32, 16, true, 1e9F, 1e-12F},
        {GGML_TYPE_F32, 16, true, 1e-12F, 1e9F},
        {GGML_TYPE_F16, 24, false, 1e6F, 1},
        {GGML_TYPE_F16, 5, true, 1, 1},
        {GGML_TYPE_BF16, 8, false, 1, 1e6F}};
    size_t ran = 0;
    for (size_t i = 0; i < implicit_family.variant_count; i++) {
        const struct variant *variant = &implicit_family.variants[i];
        ggml_backend_t backend = backend_forcing(variant->name);
        // Each other type is a pipeline of its own.
        const size_t count = seed_count > 2 || !variant->needs_timing ? COUNT_OF(convolutions) : 3;
        size_t done = 0;
        while (done < count && check(&convolutions[done], backend, variant->name)) {
            done++;
        }
        ran += done == count;
        ggml_backend_free(backend);
    }
    assert_true(ran >= 2);
}

// One pixel is far above all the others, which must keep their precision.
static void build_with_outlier(struct scene *scene) {
    static float pixels[40 * 8];
    for (size_t i = 0; i < COUNT_OF(pixels); i++) {
        pixels[i] = i == 0 ? 1e20F : 1e-3F * (float)(1 + i % 7);
    }
    struct ggml_tensor *kernel = CASE_INPUT(&scene->seeded, {2, 1, 8, 16}, .least = 0.5F, .most = 1);
    struct ggml_tensor *image = CASE_INPUT(&scene->seeded, {40, 1, 8}, .fill = FILL_VALUES, .values = pixels);
    struct ggml_tensor *sums = ggml_conv_2d_direct(scene->context, kernel, image, 1, 1, 1, 0, 1, 1);
    scene_output(scene, ggml_log(scene->context, sums));
}

static void an_outlier_stays_in_its_patches(void **state) {
    (void)state;
    ggml_backend_t backend = backend_forcing(implicit_family.variants->name);
    const struct recipe recipe = {build_with_outlier};
    struct scene *scene = scene_create(&recipe, backend);
    scene_compute(scene);
    assert_scene_matches_cpu(scene, &recipe, F16_ROUNDING);
    scene_destroy(scene);
    ggml_backend_free(backend);
}

int main(int argc, char **argv) {
    seed_count = argc > 1 && strcmp(argv[1], "full") == 0 ? 6 : seed_count;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_variant_matches_float64),
        cmocka_unit_test(an_outlier_stays_in_its_patches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

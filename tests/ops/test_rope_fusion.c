// ROPE's one fusion rule, with each of its optional parts: an RMS norm before it, and a SCALE and a write to
// the KV cache after it.
#include "support/compare.h"

#define HEAD_SIZE 64
#define HEADS 5
#define TOKENS 3
#define CELLS 8

struct sample {
    bool has_norm, has_scale, has_store;
    float bias;
    bool keeps_rotation; // as an output, so that nothing after it is fused
};

static void build_chain(struct scene *scene) {
    const struct sample *sample = scene->parameters;
    struct ggml_context *context = scene->context;
    struct ggml_tensor *heads = scene_input(scene, GGML_TYPE_F32, SHAPE(HEAD_SIZE, HEADS, TOKENS));
    if (sample->has_norm) {
        heads = ggml_mul(context, ggml_rms_norm(context, heads, 1e-6F),
                         scene_input(scene, GGML_TYPE_F32, SHAPE(HEAD_SIZE)));
    }
    struct ggml_tensor *positions = scene_input(scene, GGML_TYPE_I32, SHAPE(TOKENS));
    scene_set_range(scene, 0, 100);
    heads = ggml_rope(context, heads, positions, HEAD_SIZE / 2, GGML_ROPE_TYPE_NEOX);
    if (sample->keeps_rotation) {
        ggml_set_output(heads);
    }
    if (sample->has_scale) {
        heads = ggml_scale_bias(context, heads, 0.3F, sample->bias);
    }
    if (sample->has_store) {
        const int64_t row = (int64_t)HEAD_SIZE * HEADS;
        struct ggml_tensor *cache = scene_input(scene, GGML_TYPE_F32, SHAPE(row, CELLS));
        struct ggml_tensor *cells = scene_input(scene, GGML_TYPE_I64, SHAPE(TOKENS));
        scene_set_distinct(scene, CELLS);
        heads = ggml_set_rows(context, cache, ggml_reshape_2d(context, heads, row, TOKENS), cells);
    }
    scene_output(scene, heads);
}

static void assert_fuses(const struct sample *sample, int nodes, int dispatches) {
    const struct recipe recipe = {build_chain, sample, .allocation = ALLOCATE_SCHEDULED};
    struct scene *scene = scene_create(&recipe, scoria_backend());
    assert_int_equal(scene_fused_nodes(scene, "fuse_rope"), nodes);
    assert_int_equal(scene_dispatch_count(scene), dispatches + 1); // and the table of angles
    scene_compute(scene);
    assert_scene_matches_cpu(scene, &recipe, F32_ROUNDING);
    scene_destroy(scene);
}

static void any_choice_of_parts_is_one_dispatch(void **state) {
    (void)state;
    for (int parts = 1; parts < 8; parts++) {
        const struct sample sample = {parts & 1, parts & 2, parts & 4};
        assert_fuses(&sample, 1 + 2 * sample.has_norm + sample.has_scale + sample.has_store, 1);
    }
}

static void a_scale_with_a_bias_is_left_alone(void **state) {
    (void)state;
    assert_fuses(&(struct sample){.has_norm = true, .has_scale = true, .bias = 1}, 3, 2);
}

static void a_fused_scale_has_the_bits_of_its_own_kernel(void **state) {
    (void)state;
    const struct sample sample = {.has_scale = true}, cut = {.has_scale = true, .keeps_rotation = true};
    struct scene *fused = scene_create(&(struct recipe){build_chain, &sample}, scoria_backend());
    struct scene *unfused = scene_create(&(struct recipe){build_chain, &cut}, scoria_backend());
    assert_true(scene_uses_fusion(fused, "fuse_rope"));
    assert_false(scene_uses_fusion(unfused, "fuse_rope"));
    assert_same_results(fused, unfused, EXACT);
    scene_destroy(fused);
    scene_destroy(unfused);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_choice_of_parts_is_one_dispatch),
                                       cmocka_unit_test(a_scale_with_a_bias_is_left_alone),
                                       cmocka_unit_test(a_fused_scale_has_the_bits_of_its_own_kernel)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

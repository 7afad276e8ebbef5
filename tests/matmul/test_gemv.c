// The variants of the GEMV kernel: a token has the same bits with each of them, alone and in a small batch.
#include "matmul/force.h"
#include "support/values.h"

struct layer {
    enum ggml_type type;
    int64_t k, m, tokens;
};

// A norm, a matmul and a residual, on the first tokens of one input.
static void build_layer(struct scene *scene) {
    const struct layer *layer = scene->parameters;
    struct ggml_context *context = scene->context;
    struct ggml_tensor *weights = CASE_INPUT(&scene->seeded, {layer->k, layer->m}, layer->type,
                                             .least = 0.25F, .most = 1, .fill = FILL_RANDOM_BLOCKS);
    struct ggml_tensor *x = scene_input(scene, GGML_TYPE_F32, SHAPE(layer->k, MAX_FIXED_TOKENS));
    struct ggml_tensor *residual = scene_input(scene, GGML_TYPE_F32, SHAPE(layer->m, MAX_FIXED_TOKENS));
    x = ggml_view_2d(context, x, layer->k, layer->tokens, x->nb[1], 0);
    residual = ggml_view_2d(context, residual, layer->m, layer->tokens, residual->nb[1], 0);
    x = ggml_mul(context, ggml_rms_norm(context, x, 1e-6F),
                 scene_input(scene, GGML_TYPE_F32, SHAPE(layer->k)));
    scene_output(scene, ggml_add(context, ggml_mul_mat(context, weights, x), residual));
}

static void assert_layer_repeats(struct layer layer, int64_t batch) {
    const struct recipe recipe = {build_layer, &layer};
    float *results[2];
    for (int i = 0; i < 2; i++) {
        layer.tokens = i ? batch : 1;
        assert_gemv_variants_agree(&recipe);
        struct scene *scene = scene_create(&recipe, scoria_backend());
        scene_compute(scene);
        assert_scene_matches_cpu(scene, &recipe, 2 * BYTE_ERROR);
        results[i] = values_read(scene->outputs[0]);
        scene_destroy(scene);
    }
    assert_memory_equal(results[0], results[1], layer.m * sizeof(float));
    free(results[0]);
    free(results[1]);
}

// A team is several subgroups, and its threads take two pieces or three.
static void every_variant_gives_a_token_the_same_bits(void **state) {
    (void)state;
    assert_layer_repeats((struct layer){GGML_TYPE_Q4_0, 4352, 515}, 3);
}

static void so_it_does_in_other_formats_and_teams(void **state) {
    (void)state;
    static const struct layer layers[] = {
        {GGML_TYPE_Q6_K, 2048, 67}, {GGML_TYPE_MXFP4, 96, 515}, {GGML_TYPE_F32, 1040, 515}};
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        assert_layer_repeats(layers[i], MAX_FIXED_TOKENS - (int64_t)i);
    }
}

int main(int argc, char **argv) {
    read_extent(argc, argv);
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_variant_gives_a_token_the_same_bits)};
    const struct CMUnitTest long_tests[] = {cmocka_unit_test(so_it_does_in_other_formats_and_teams)};
    return cmocka_run_group_tests(tests, NULL, NULL) +
           (is_full_run() ? cmocka_run_group_tests(long_tests, NULL, NULL) : 0);
}

// A prompt's gate, up and GLU as one matmul, on each kind of kernel.
#include "matmul/force.h"
#include "support/variants.h"

#define K 256
#define TOKENS 19
#define EXPERTS 3
#define USED 2

enum form { TWO_MATRICES, HALVES, SWAPPED_HALVES, BIASED_EXPERTS };

struct layer {
    const char *variant;
    enum form form;
    int64_t m;
};

static struct ggml_tensor *weights_of(struct scene *scene, int64_t m, int64_t matrices) {
    return CASE_INPUT(&scene->seeded, {K, m, matrices}, GGML_TYPE_Q4_0, .least = 0.0625F, .most = 0.25F,
                      .fill = FILL_RANDOM_BLOCKS);
}

static struct ggml_tensor *biased_experts(struct scene *scene, struct ggml_tensor *x,
                                          struct ggml_tensor *ids) {
    const struct layer *layer = scene->parameters;
    struct ggml_tensor *sums = ggml_mul_mat_id(scene->context, weights_of(scene, layer->m, EXPERTS), x, ids);
    return ggml_add_id(scene->context, sums, scene_input(scene, GGML_TYPE_F32, SHAPE(layer->m, EXPERTS)),
                       ids);
}

static struct ggml_tensor *build_glu(struct scene *scene, struct ggml_tensor *x) {
    const struct layer *layer = scene->parameters;
    struct ggml_context *context = scene->context;
    if (layer->form == TWO_MATRICES) {
        struct ggml_tensor *gates = ggml_mul_mat(context, weights_of(scene, layer->m, 1), x);
        return ggml_geglu_split(context, gates, ggml_mul_mat(context, weights_of(scene, layer->m, 1), x));
    }
    if (layer->form != BIASED_EXPERTS) {
        struct ggml_tensor *both = ggml_mul_mat(context, weights_of(scene, 2 * layer->m, 1), x);
        return layer->form == HALVES ? ggml_swiglu(context, both) : ggml_swiglu_swapped(context, both);
    }
    struct ggml_tensor *ids = scene_input(scene, GGML_TYPE_I32, SHAPE(USED, TOKENS));
    scene_set_distinct(scene, EXPERTS);
    x = ggml_reshape_3d(context, x, K, 1, TOKENS);
    struct ggml_tensor *gates = biased_experts(scene, x, ids);
    return ggml_swiglu_oai(context, gates, biased_experts(scene, x, ids), 1.702F, 2);
}

static void build_layer(struct scene *scene) {
    scene_output(scene, build_glu(scene, scene_input(scene, GGML_TYPE_F32, SHAPE(K, TOKENS))));
}

static void build_unfused_layer(struct scene *scene) {
    build_layer(scene);
    for (int i = 0; i < ggml_graph_n_nodes(scene->graph); i++) {
        ggml_set_output(ggml_graph_node(scene->graph, i));
    }
}

// The reference is the same variant node by node, which rounds the input alike, and which test_variants.c
// checks. Only the portable GEMM and the GEMV kernel run on every device.
static void assert_layers(const struct layer *layers, size_t count) {
    for (const struct layer *layer = layers; layer < layers + count; layer++) {
        ggml_backend_t backend = backend_forcing(layer->variant);
        struct scene *scene = scene_create(&(struct recipe){build_layer, layer}, backend);
        struct scene *unfused = scene_create(&(struct recipe){build_unfused_layer, layer}, backend);
        assert_true(scene_uses_fusion(scene, "fuse_gated_matmul"));
        assert_false(scene_uses_fusion(unfused, "fuse_gated_matmul"));
        if (scene_runs_forced(scene, layer->variant)) {
            assert_same_results(scene, unfused, FLOAT_ERROR);
        } else {
            assert_non_null(strstr(layer->variant, "gemm_"));
            assert_null(strstr(layer->variant, "portable"));
        }
        scene_destroy(unfused);
        scene_destroy(scene);
        ggml_backend_free(backend);
    }
}

// Rows that are no whole vec4s are stored one by one.
static void each_form_of_the_gate(void **state) {
    (void)state;
    static const struct layer layers[] = {
        {"gemm_portable_64x32", TWO_MATRICES, 37},         {"gemm_portable_64x32", HALVES, 68},
        {"gemm_portable_64x32", SWAPPED_HALVES, 33},       {"gemm_portable_128x64", BIASED_EXPERTS, 68},
        {"gemm_portable_64x32_splitk2", TWO_MATRICES, 37}, {"gemm_portable_64x32_splitk4", HALVES, 36}};
    assert_layers(layers, COUNT_OF(layers));
}

static void each_other_kernel(void **state) {
    (void)state;
    static const struct layer layers[] = {{"gemm_coopmat_staged_64x64", TWO_MATRICES, 36},
                                          {"gemm_coopmat_direct_64x16", BIASED_EXPERTS, 35},
                                          {"gemm_dot_int8_64x16", HALVES, 36},
                                          {"gemm_coopmat_int8_64x16", BIASED_EXPERTS, 36},
                                          {"gemv", TWO_MATRICES, 37},
                                          {"gemv_grouped", BIASED_EXPERTS, 37}};
    assert_layers(layers, COUNT_OF(layers));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_form_of_the_gate),
                                       cmocka_unit_test(each_other_kernel)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

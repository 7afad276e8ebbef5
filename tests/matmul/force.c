#include "matmul/force.h"

#include "select/tile_layout.h"
#include "support/values.h"
#include "support/variants.h"

#define WORD_INPUT_PRECISION 3

static struct value packed_like(const struct ggml_tensor *tensor) {
    return value_packed(tensor->type, tensor->ne, 0);
}

const char *configure_node(const struct variant *variant, const struct ggml_tensor *node,
                           struct matmul_config *config, uint64_t *scratch_bytes) {
    struct gpu_caps caps = *gpu_device_caps(scoria_gpu());
    assert_true(caps.tier != GPU_TIER_COOPMAT ||
                tile_layout_find(scoria_gpu(), &caps.tile_layout, &(struct error){0}));
    struct target target = device_dry_target(scoria_gpu());
    target.caps = &caps;
    struct builder builder = {&target};

    const bool is_routed = node->op == GGML_OP_MUL_MAT_ID;
    const struct value result = packed_like(node), weights = packed_like(node->src[0]);
    const struct value input = packed_like(node->src[1]), ids = packed_like(node->src[is_routed ? 2 : 1]);
    struct node imported = {is_routed ? OP_MUL_MAT_ID : OP_MUL_MAT,
                            &result,
                            {&weights, &input, &ids},
                            .words[WORD_INPUT_PRECISION] = node->op_params[WORD_INPUT_PRECISION]};
    struct matmul matmul;
    assert_true(matmul_read(&builder, &imported, &matmul));
    const char *obstacle = variant_configure(&builder, variant, &matmul, config);
    if (!obstacle && scratch_bytes) {
        variant->emit(&builder, &matmul, config);
        assert_string_equal(builder.reason.text, "");
        *scratch_bytes = builder.scratch_bytes;
    }
    return obstacle;
}

const char *configure_matmul(const struct variant *variant, const struct matmul_spec *spec,
                             struct matmul_config *config) {
    struct scene *scene = matmul_scene(spec, scoria_backend());
    const char *obstacle = configure_node(variant, matmul_node(scene), config, NULL);
    scene_destroy(scene);
    return obstacle;
}

void assert_forced(const struct matmul_spec *spec, const char *variant) {
    ggml_backend_t backend = backend_forcing(variant);
    struct scene *scene = matmul_scene(spec, backend);
    assert_true(scene_runs_forced(scene, variant));
    assert_scene_matmul(scene);
    scene_destroy(scene);
    ggml_backend_free(backend);
}

void assert_gemv_variants_agree(const struct recipe *recipe) {
    struct scene *usual = scene_create(recipe, scoria_backend());
    scene_compute(usual);
    float *expected = values_read(usual->outputs[0]);
    int compared = 0;
    for (size_t i = 0; i < matmul_family.variant_count; i++) {
        const struct variant *variant = &matmul_family.variants[i];
        if (variant->configure != gemv_configure || !variant->needs_timing) {
            continue;
        }
        ggml_backend_t backend = backend_forcing(variant->name);
        struct scene *scene = scene_create(recipe, backend);
        if (scene_runs_forced(scene, variant->name)) {
            scene_compute(scene);
            float *results = values_read(scene->outputs[0]);
            assert_memory_equal(results, expected, ggml_nbytes(usual->outputs[0]));
            free(results);
            compared++;
        }
        scene_destroy(scene);
        ggml_backend_free(backend);
    }
    assert_true(compared >= 3); // a device may lack the registers for two rows or four
    free(expected);
    scene_destroy(usual);
}

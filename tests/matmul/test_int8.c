// The integer GEMM kernels: every format, extreme inputs, and where they are chosen. test_variants.c has
// their edges, and test_shapes.c runs again with them forced.
#include <math.h>

#include "matmul/blocks.h"
#include "matmul/force.h"
#include "support/values.h"
#include "support/variants.h"

static const char *const smallest[] = {"gemm_dot_int8_64x16", "gemm_coopmat_int8_64x16"};

static const struct variant *variant_named(const char *name) {
    for (size_t i = 0; i < matmul_family.variant_count; i++) {
        if (strcmp(matmul_family.variants[i].name, name) == 0) {
            return &matmul_family.variants[i];
        }
    }
    fail_msg("there is no variant %s", name);
    return NULL;
}

static bool applies(const char *name, const struct matmul_spec *spec) {
    const char *obstacle = configure_matmul(variant_named(name), spec, &(struct matmul_config){0});
    if (obstacle) {
        print_message("NOT CHECKED: variant %s does not apply to %s: %s\n", name, ggml_type_name(spec->type),
                      obstacle);
        assert_true(name != smallest[0] || gpu_device_caps(scoria_gpu())->limits.subgroup_size < 8);
    }
    return !obstacle;
}

// Three blocks leave a step half empty where a block is one unit, and start rows at every alignment.
static struct matmul_spec experts_of(enum ggml_type type) {
    return (struct matmul_spec){type,     3 * ggml_blck_size(type), .m = 64, .tokens = 16, .matrices = 4,
                                .used = 2};
}

static void assert_formats(const enum ggml_type *types, size_t count) {
    for (size_t i = 0; i < count * COUNT_OF(smallest); i++) {
        struct matmul_spec spec = experts_of(types[i / 2]);
        spec.has_residual = spec.type == GGML_TYPE_Q6_K;
        if (ggml_blck_size(spec.type) > 1 && applies(smallest[i % 2], &spec)) {
            assert_forced(&spec, smallest[i % 2]);
        }
    }
}

// Offsets for each 32 and for each 16, runs that are 4 apart, and a codebook.
static void each_kind_of_format(void **state) {
    (void)state;
    static const enum ggml_type types[] = {GGML_TYPE_Q4_K, GGML_TYPE_Q2_K, GGML_TYPE_Q6_K, GGML_TYPE_IQ3_XXS};
    assert_formats(types, COUNT_OF(types));
}

static void every_format(void **state) {
    (void)state;
    assert_formats(weight_types, WEIGHT_TYPE_COUNT);
}

static void inputs_of_any_scale(void **state) {
    (void)state;
    static const float scales[] = {1e-30F, 1e-8F, 1e-4F, 1e2F, 1e6F, 1e30F, 1e34F, 1e36F};
    struct matmul_spec spec = experts_of(GGML_TYPE_Q4_K);
    for (size_t i = 0; i < COUNT_OF(smallest); i++) {
        for (size_t j = 0; j < COUNT_OF(scales) && applies(smallest[i], &spec); j++) {
            spec.input_scale = scales[j];
            assert_forced(&spec, smallest[i]);
        }
    }
}

// One column gets a NaN, one an infinity, and one is all zeros. The others must not change by a bit.
static void assert_columns_are_apart(const char *name) {
    enum { WITH_NAN = 3, WITH_INFINITY = 8, OF_ZEROS = 13 };
    const struct matmul_spec spec = experts_of(GGML_TYPE_Q4_K);
    ggml_backend_t backend = backend_forcing(name);
    struct scene *scene = matmul_scene(&spec, backend);
    assert_true(scene_runs_forced(scene, name));
    assert_scene_matmul(scene);
    struct ggml_tensor *result = matmul_node(scene), *input = result->src[1];
    float *before = values_read(result);
    ggml_backend_tensor_set(input, &(float){NAN}, WITH_NAN * input->nb[1] + 53 * input->nb[0], sizeof(float));
    ggml_backend_tensor_set(input, &(float){-INFINITY}, WITH_INFINITY * input->nb[1], sizeof(float));
    ggml_backend_tensor_memset(input, 0, OF_ZEROS * input->nb[1], input->nb[1]);
    scene_compute(scene);
    float *after = values_read(result);
    for (int64_t i = 0; i < ggml_nelements(result); i++) {
        switch (i / spec.m) {
        case WITH_NAN: assert_true(isnan(after[i])); break;
        case WITH_INFINITY: assert_false(isfinite(after[i])); break;
        case OF_ZEROS: assert_true(after[i] == 0); break;
        default: assert_true(after[i] == before[i]);
        }
    }
    free(after);
    free(before);
    scene_destroy(scene);
    ggml_backend_free(backend);
}

static void a_non_finite_input_reaches_only_its_own_column(void **state) {
    (void)state;
    const struct matmul_spec spec = experts_of(GGML_TYPE_Q4_K);
    for (size_t i = 0; i < COUNT_OF(smallest); i++) {
        if (applies(smallest[i], &spec)) {
            assert_columns_are_apart(smallest[i]);
        }
    }
}

// A prompt's matmul on a described device. It points into itself.
struct prompt {
    struct gpu_caps caps;
    struct target target;
    struct builder builder;
    struct value weights, columns;
    struct matmul matmul;
};

static void describe(struct prompt *p, enum gpu_tier tier, bool is_accelerated, enum ggml_type type) {
    *p = (struct prompt){{.tier = tier,
                          .matrix = {16, 16, 16},
                          .int8_matrix = {16, 16, 32},
                          .int8_dot = is_accelerated,
                          .limits = {.subgroup_size = 32, .threads = 1024, .shared_bytes = 48 * KIB}},
                         {&p->caps, .scratch_limit = MAX_SCRATCH_BYTES},
                         {&p->target},
                         value_packed(type, (int64_t[]){1024, 1024, 1, 1}, 0),
                         value_packed(GGML_TYPE_F32, (int64_t[]){1024, 512, 1, 1}, 0)};
    p->matmul = (struct matmul){.weights = &p->weights,
                                .input = &p->columns,
                                .result = &p->columns,
                                .prologue = prologue_plain(&p->columns),
                                .least_precision = INPUT_INT8};
    assert_true(weights_format(&p->builder, &p->weights, &p->matmul.format));
}

static const char *default_variant(struct prompt *p) {
    return variant_select(&p->builder, &matmul_family, &p->matmul, &(struct matmul_config){0})->name;
}

static bool is_timed(const struct prompt *p, const char *name) {
    const struct variant *variant = variant_named(name);
    struct tuning_key key;
    struct matmul_config config;
    assert_true(matmul_family.tuning_key(&p->builder, &p->matmul, &key));
    return !variant_configure(&p->builder, variant, &p->matmul, &config) &&
           matmul_family.is_plausible(&p->builder, &key, variant, &p->matmul, &config);
}

static void accelerated_dot_products_are_the_default_without_matrices(void **state) {
    (void)state;
    struct prompt p;
    describe(&p, GPU_TIER_PORTABLE, true, GGML_TYPE_Q4_K);
    assert_string_equal(default_variant(&p), "gemm_dot_int8_64x64");
    assert_true(is_timed(&p, "gemm_dot_int8_128x128") && is_timed(&p, "gemm_portable_128x64"));
    p.matmul.least_precision = INPUT_F32;
    assert_string_equal(default_variant(&p), "gemm_portable_64x32");

    describe(&p, GPU_TIER_PORTABLE, true, GGML_TYPE_F16);
    assert_string_equal(default_variant(&p), "gemm_portable_64x32");
    describe(&p, GPU_TIER_PORTABLE, false, GGML_TYPE_Q4_K);
    assert_string_equal(default_variant(&p), "gemm_portable_64x32");
    assert_false(is_timed(&p, "gemm_dot_int8_64x64"));
}

static void every_route_races_where_there_are_matrices(void **state) {
    (void)state;
    struct prompt p;
    describe(&p, GPU_TIER_COOPMAT, true, GGML_TYPE_Q4_K);
    assert_string_equal(default_variant(&p), "gemm_coopmat_staged_64x64");
    assert_true(is_timed(&p, "gemm_coopmat_int8_128x128"));
    assert_true(is_timed(&p, "gemm_dot_int8_64x64") && is_timed(&p, "gemm_portable_64x32"));
    assert_false(is_timed(&p, "gemm_dot_int8_128x128") || is_timed(&p, "gemm_portable_128x64"));

    describe(&p, GPU_TIER_COOPMAT, true, GGML_TYPE_Q6_K);
    assert_false(is_timed(&p, "gemm_coopmat_int8_128x128"));
    p.caps.int8_matrix.k = 16;
    assert_true(is_timed(&p, "gemm_coopmat_int8_128x128"));
}

static void a_node_may_forbid_bytes(void **state) {
    (void)state;
    static const enum ggml_prec precisions[] = {GGML_PREC_F32, GGML_PREC_F16, GGML_PREC_BF16};
    struct matmul_spec spec = experts_of(GGML_TYPE_Q4_K);
    for (size_t i = 0; i < COUNT_OF(precisions) * COUNT_OF(smallest); i++) {
        spec.input_precision = precisions[i / 2];
        assert_string_equal(
            configure_matmul(variant_named(smallest[i % 2]), &spec, &(struct matmul_config){0}),
            "the node keeps its input in floats");
    }
}

int main(int argc, char **argv) {
    read_extent(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_format),
        cmocka_unit_test(inputs_of_any_scale),
        cmocka_unit_test(a_non_finite_input_reaches_only_its_own_column),
        cmocka_unit_test(accelerated_dot_products_are_the_default_without_matrices),
        cmocka_unit_test(every_route_races_where_there_are_matrices),
        cmocka_unit_test(a_node_may_forbid_bytes)};
    const struct CMUnitTest long_tests[] = {cmocka_unit_test(every_format)};
    return is_full_run() ? cmocka_run_group_tests(long_tests, NULL, NULL)
                         : cmocka_run_group_tests(tests, NULL, NULL);
}

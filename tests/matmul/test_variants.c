// Every variant of matmul, at sizes on and beside the edges of its blocks. Each one that the device cannot
// run is printed with the reason.
#include "matmul/force.h"

// A dense or a routed matmul, and rows that are or are not whole vec4s, each take a pipeline of their own.
enum form { FORM_WHOLE_VEC4S = 1, FORM_ROUTED = 2, FORM_COUNT = 4 };

static bool is_integer(const struct gemm_shape *shape) {
    return shape->route == GEMM_DOT_INT8 || shape->route == GEMM_COOPMAT_INT8;
}

// Routed, every token takes both experts, so each has exactly that many. With split-K some of the parts are
// uneven, and some are empty.
static void assert_edges(struct matmul_spec spec, const struct variant *variant, int form) {
    const struct gemm_shape *shape = variant->parameters;
    const bool is_split = shape->split_k > 1;
    spec.m = spec.tokens = 16;
    spec.input_precision = is_integer(shape) ? GGML_PREC_Q8 : spec.input_precision;
    spec.used = form & FORM_ROUTED ? 2 : 0;
    spec.matrices = spec.used || shape->split_k == 2 ? 2 : 1;
    spec.has_residual = shape->split_k > 2;
    struct matmul_config config;
    const char *obstacle = configure_matmul(variant, &spec, &config);
    if (obstacle) {
        print_message("NOT CHECKED: variant %s does not apply: %s\n", variant->name, obstacle);
        assert_true(variant->needs_timing || shape->route != GEMM_PORTABLE);
        return;
    }
    static const int row_edges[2][3] = {{-1, 2, 1}, {-4, 0, 4}};
    for (int edge = is_split ? 1 : -1; edge <= 1; edge++) {
        spec.m = (int64_t)config.block_rows + row_edges[form & FORM_WHOLE_VEC4S][edge + 1];
        spec.tokens = (int64_t)config.block_tokens + (is_split ? 1 : -edge);
        assert_forced(&spec, variant->name);
    }
}

// The short run has only the largest shapes. test_int8.c has the smallest.
static bool takes_integer(const struct variant *variant, enum ggml_type type) {
    if (ggml_blck_size(type) == 1) {
        return false;
    }
    const bool is_taken = is_full_run() || strstr(variant->name, "128x128");
    if (!is_taken) {
        print_message("NOT CHECKED: the edges of variant %s are left to the full run\n", variant->name);
    }
    return is_taken;
}

// The short run has one pipeline for each tile shape, whose split-K variants share it. So a shape has one
// form there, and only the first shape of each shader is routed, in a second pipeline.
static void assert_variants(struct matmul_spec spec) {
    int shapes = 0;
    const struct gemm_shape *previous = NULL;
    for (size_t i = 0; i < matmul_family.variant_count; i++) {
        const struct variant *variant = &matmul_family.variants[i];
        const struct gemm_shape *shape = variant->parameters;
        if (variant->configure != gemm_configure ||
            (is_integer(shape) && !takes_integer(variant, spec.type))) {
            continue;
        }
        shapes += shape->split_k == 1;
        const bool starts_route = !previous || previous->route != shape->route ||
                                  previous->coopmat.compiles_quickly != shape->coopmat.compiles_quickly;
        const int dense = shapes % 2 ? FORM_WHOLE_VEC4S : 0,
                  routed = FORM_ROUTED | (dense ^ FORM_WHOLE_VEC4S);
        for (int form = 0; form < (shape->split_k == 1 ? FORM_COUNT : FORM_ROUTED); form++) {
            if (is_full_run() || form == dense || (form == routed && starts_route && !is_integer(shape))) {
                assert_edges(spec, variant, form);
            }
        }
        previous = shape;
    }
    assert_true(shapes >= 15);
}

static void every_gemm_variant(void **state) {
    (void)state;
    assert_variants((struct matmul_spec){GGML_TYPE_Q4_0, 288, .input_precision = GGML_PREC_F16});
}

static void the_gemv_kernel_takes_any_batch(void **state) {
    (void)state;
    assert_forced(&(struct matmul_spec){GGML_TYPE_Q4_0, 256, .m = 18, .tokens = 19}, "gemv");
    assert_forced(&(struct matmul_spec){GGML_TYPE_Q4_0, 256, .m = 18, .tokens = 19, .matrices = 5, .used = 3},
                  "gemv");
}

// Experts get no token, a part of a tile, and several tiles. Some ids name no expert.
static void the_grouped_gemv_takes_any_routing(void **state) {
    (void)state;
    static const float ids[] = {0, 1, 0, -1, 0, 3, 0, 0, 3, 0, -1, 0, 0, 3, 4, 0, 0, 3, 3, 4};
    struct matmul_spec spec = {GGML_TYPE_Q4_K, 512,       .m = 70,   .tokens = 10,
                               .matrices = 5,  .used = 2, .ids = ids};
    assert_forced(&spec, "gemv_grouped");
    spec.shares_input = true;
    assert_forced(&spec, "gemv_grouped");
    assert_forced(&(struct matmul_spec){GGML_TYPE_F16, 1040, .m = 9, .tokens = 19, .matrices = 7, .used = 3,
                                        .has_residual = true},
                  "gemv_grouped");
}

static void the_portable_gemm_keeps_an_input_in_f32(void **state) {
    (void)state;
    struct matmul_spec spec = {GGML_TYPE_Q4_0, 288, .m = 65, .tokens = 33, .input_precision = GGML_PREC_F32};
    assert_forced(&spec, "gemm_portable_64x32");
    spec.matrices = spec.used = 2;
    assert_forced(&spec, "gemm_portable_64x32");
}

// A step's units are neighbours in q4_0. They are 2 runs apart in q4_K and 4 in q6_K, and floats may end
// within one.
static void every_gemm_variant_with_other_layouts(void **state) {
    (void)state;
    assert_variants((struct matmul_spec){GGML_TYPE_Q4_K, 768});
    assert_variants((struct matmul_spec){GGML_TYPE_Q6_K, 256});
    assert_variants((struct matmul_spec){GGML_TYPE_F16, 129});
}

int main(int argc, char **argv) {
    read_extent(argc, argv);
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_gemm_variant),
                                       cmocka_unit_test(the_gemv_kernel_takes_any_batch),
                                       cmocka_unit_test(the_grouped_gemv_takes_any_routing),
                                       cmocka_unit_test(the_portable_gemm_keeps_an_input_in_f32)};
    const struct CMUnitTest long_tests[] = {cmocka_unit_test(every_gemm_variant_with_other_layouts)};
    return cmocka_run_group_tests(tests, NULL, NULL) +
           (is_full_run() ? cmocka_run_group_tests(long_tests, NULL, NULL) : 0);
}

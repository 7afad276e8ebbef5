// Every method that tuning may choose, at sizes on and beside the edges of its blocks.
#include "matmul/force.h"

#define MAX_SPLITS 8

// Routed, every token takes both experts, so each has exactly that many.
static void assert_edges(struct product product, int shape) {
    product.rows = product.tokens = 16;
    struct method method;
    if (!find_method(&product, shape, &method)) {
        assert_int_not_equal(shape, 0);
        return;
    }
    for (int edge = -1; edge <= 1; edge++) {
        product.rows = method.block_rows + edge;
        product.tokens = method.block_tokens - edge;
        assert_forced(&product, shape, 1);
    }
    // Some of the parts are uneven, and some are empty.
    product.tokens = method.block_tokens + 1;
    for (uint32_t splits = 2; !product.used && splits <= MAX_SPLITS; splits *= 2) {
        product.rows = method.block_rows + (splits == 4 ? 4 : 1);
        product.has_residual = splits > 2;
        product.matrices = splits == 2 ? 2 : 1;
        assert_forced(&product, shape, splits);
    }
}

// The short run has the first and the last, which belong to different kernels.
static void assert_shapes(struct product product) {
    const int count = method_tile_shape_count();
    for (int shape = 0; shape < count; shape += is_full_run() ? 1 : count - 1) {
        assert_edges(product, shape);
    }
}

static void dense_tiles(void **state) {
    (void)state;
    assert_shapes((struct product){GGML_TYPE_Q4_0, 288, .input_precision = GGML_PREC_F16});
}

static void routed_tiles(void **state) {
    (void)state;
    assert_shapes(
        (struct product){GGML_TYPE_Q4_0, 288, .matrices = 2, .used = 2, .input_precision = GGML_PREC_F16});
}

static void portable_tiles(void **state) {
    (void)state;
    assert_shapes((struct product){GGML_TYPE_Q4_0, 288, .input_precision = GGML_PREC_F32});
    assert_shapes(
        (struct product){GGML_TYPE_Q4_0, 288, .matrices = 2, .used = 2, .input_precision = GGML_PREC_F32});
}

static void the_matrix_vector_kernel_takes_any_batch(void **state) {
    (void)state;
    assert_forced(&(struct product){GGML_TYPE_Q4_0, 256, .rows = 18, .tokens = 19}, FORCED_MATVEC, 1);
    assert_forced(&(struct product){GGML_TYPE_Q4_0, 256, .rows = 18, .tokens = 19, .matrices = 5, .used = 3},
                  FORCED_MATVEC, 1);
}

// A step's units are neighbours in q4_0. They are 2 runs apart in q4_K and 4 in q6_K, and floats may end
// within one.
static void tiles_of_other_layouts(void **state) {
    (void)state;
    assert_shapes((struct product){GGML_TYPE_Q4_K, 768});
    assert_shapes((struct product){GGML_TYPE_Q6_K, 256, .matrices = 2, .used = 2});
    assert_shapes((struct product){GGML_TYPE_F16, 129});
}

int main(int argc, char **argv) {
    read_extent(argc, argv);
    const struct CMUnitTest tests[] = {cmocka_unit_test(dense_tiles), cmocka_unit_test(routed_tiles),
                                       cmocka_unit_test(portable_tiles),
                                       cmocka_unit_test(the_matrix_vector_kernel_takes_any_batch)};
    const struct CMUnitTest long_tests[] = {cmocka_unit_test(tiles_of_other_layouts)};
    return cmocka_run_group_tests(tests, NULL, NULL) +
           (is_full_run() ? cmocka_run_group_tests(long_tests, NULL, NULL) : 0);
}

// The smallest direct GEMM, which needs a tile layout that lavapipe has only under emulated.sh.
#include "matmul/force.h"

static void the_smallest_direct_gemm(void **state) {
    (void)state;
    const struct matmul_spec spec = {GGML_TYPE_Q4_0, 288, .m = 65, .tokens = 17,
                                     .input_precision = GGML_PREC_F16};
    assert_forced(&spec, "gemm_coopmat_direct_64x16");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_smallest_direct_gemm)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

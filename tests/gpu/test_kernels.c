// Which workgroups a described device can run.
#include "gpu/program.h"
#include "support/test.h"

static bool fits(uint32_t threads, uint32_t subgroup_size) {
    const struct gpu_caps caps = {
        .limits = {.subgroup_size = 32, .threads = 1024, .subgroup_sizes = 8 | 16 | 32, .subgroups = 64}};
    return gpu_kernel_fits(&caps, &(struct gpu_kernel){.threads = threads, .subgroup_size = subgroup_size});
}

static void a_workgroup_is_whole_subgroups_of_a_size_that_the_device_has(void **state) {
    (void)state;
    assert_true(fits(1024, 0));
    assert_true(fits(48, 16));
    assert_true(fits(512, 8));
    assert_false(fits(0, 0));
    assert_false(fits(48, 0));
    assert_false(fits(2048, 0));
    assert_false(fits(1024, 8));
    assert_false(fits(128, 64));
    assert_false(fits(48, 24));
}

static void the_subgroup_size_makes_another_pipeline(void **state) {
    (void)state;
    const struct gpu_kernel narrow = {.threads = 64, .subgroup_size = 16},
                            wide = {.threads = 64, .subgroup_size = 32};
    assert_false(gpu_kernels_equal(&narrow, &wide));
    assert_int_not_equal(gpu_kernel_hash(0, &narrow), gpu_kernel_hash(0, &wide));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_workgroup_is_whole_subgroups_of_a_size_that_the_device_has),
        cmocka_unit_test(the_subgroup_size_makes_another_pipeline)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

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

static uint32_t registers(uint32_t subgroup_bytes, uint32_t threads, uint32_t subgroup_size) {
    const struct gpu_caps caps = {.limits = {.subgroup_size = 16, .subgroup_register_bytes = subgroup_bytes}};
    return gpu_kernel_registers(&caps,
                                &(struct gpu_kernel){.threads = threads, .subgroup_size = subgroup_size});
}

static void a_thread_shares_registers_with_its_subgroup_or_its_workgroup(void **state) {
    (void)state;
    assert_int_equal(registers(8192, 1024, 0), 128);
    assert_int_equal(registers(8192, 128, 32), 64);
    assert_int_equal(registers(0, 128, 32), 256);
    assert_int_equal(registers(0, 1024, 32), 64);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_workgroup_is_whole_subgroups_of_a_size_that_the_device_has),
        cmocka_unit_test(a_thread_shares_registers_with_its_subgroup_or_its_workgroup),
        cmocka_unit_test(the_subgroup_size_makes_another_pipeline)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// How finely a long launch is cut for the operating system's watchdog. The launches are recorded, and not
// run.
#include "faults/bad_driver.h"
#include "kernel/builder.h"
#include "shaders.h"
#include "support/rig.h"
#include "support/test.h"

#define FLOPS 900000000000 // 1.8 s on a slow card, and 9 s on a slow integrated GPU

static int count_pieces(struct gpu_device *device, struct gpu_kernel kernel) {
    kernel.threads = gpu_device_caps(device)->limits.subgroup_size;
    const struct gpu_launch launch = {kernel, {1024, 1, 1}, .flops = FLOPS};
    bad_driver.dispatches = 0;
    struct gpu_program *program = gpu_program_create(device, &launch, 1, false, &(struct error){0});
    assert_non_null(program);
    gpu_program_destroy(program);
    return bad_driver.dispatches;
}

static void the_estimate_follows_the_kernel_and_not_the_tier(void **state) {
    (void)state;
    struct rig rig;
    rig_open(&rig);
    struct gpu_device *device = rig.device.gpu;
    const struct gpu_caps *caps = gpu_device_caps(device);
    const bool is_discrete = caps->kind == GPU_DISCRETE;
    const int slow = is_discrete ? 8 : 64;
    assert_int_equal(count_pieces(device, (struct gpu_kernel){&shader_arange, .is_ranked = true}), slow);
    if (caps->tier == GPU_TIER_COOPMAT) {
        struct gpu_kernel kernel = {&shader_probe_layout, .constants = {MATRIX_SHAPE_CONSTANTS(caps)}};
        assert_int_equal(count_pieces(device, kernel), is_discrete ? slow / 8 : slow);
        kernel.is_ranked = true;
        assert_int_equal(count_pieces(device, kernel), slow / 8);
    } else {
        print_message("NOT CHECKED: the estimate for matrix kernels, which the device lacks\n");
    }
    rig_close(&rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_estimate_follows_the_kernel_and_not_the_tier)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

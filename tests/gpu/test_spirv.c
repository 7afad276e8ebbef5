// The float controls that a shader declares on each kind of device.
#include "gpu/spirv.h"
#include "shaders.h"
#include "support/test.h"

enum {
    EXECUTION_MODE = 4 << 16 | 16,
    DENORM_PRESERVE = 4459,
    INF_NAN_PRESERVE = 4461,
    ROUND_TO_NEAREST = 4462
};

static VkPhysicalDeviceVulkan12Properties supporting_all(VkShaderFloatControlsIndependence independence) {
    return (VkPhysicalDeviceVulkan12Properties){.denormBehaviorIndependence = independence,
                                                .roundingModeIndependence = independence,
                                                .shaderSignedZeroInfNanPreserveFloat16 = true,
                                                .shaderSignedZeroInfNanPreserveFloat32 = true,
                                                .shaderSignedZeroInfNanPreserveFloat64 = true,
                                                .shaderDenormPreserveFloat16 = true,
                                                .shaderDenormPreserveFloat32 = true,
                                                .shaderDenormPreserveFloat64 = true,
                                                .shaderRoundingModeRTEFloat16 = true,
                                                .shaderRoundingModeRTEFloat32 = true,
                                                .shaderRoundingModeRTEFloat64 = true};
}

static uint32_t declared_widths(const VkPhysicalDeviceVulkan12Properties *properties, uint32_t mode) {
    size_t bytes = 0, at = 5;
    uint32_t *code = spirv_declare(shader_norm.pushed, float_controls_of(properties), &bytes), widths = 0;
    assert_non_null(code);
    for (; at < bytes / sizeof *code; at += code[at] >> 16) {
        widths += code[at] == EXECUTION_MODE && code[at + 2] == mode ? code[at + 3] : 0;
    }
    assert_int_equal(at * sizeof *code, bytes);
    free(code);
    return widths;
}

static void wider_types_follow_f16_only_where_the_device_ties_them(void **state) {
    (void)state;
    const uint32_t expected[] = {[VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL] = 16,
                                 [VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY] = 16 + 64,
                                 [VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE] = 16 + 32 + 64};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        const VkPhysicalDeviceVulkan12Properties device =
            supporting_all((VkShaderFloatControlsIndependence)i);
        assert_int_equal(declared_widths(&device, DENORM_PRESERVE), expected[i]);
        assert_int_equal(declared_widths(&device, ROUND_TO_NEAREST), expected[i]);
        assert_int_equal(declared_widths(&device, INF_NAN_PRESERVE), 16 + 32);
    }
}

static void nothing_is_declared_that_the_device_lacks(void **state) {
    (void)state;
    VkPhysicalDeviceVulkan12Properties device = supporting_all(VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE);
    device.shaderDenormPreserveFloat32 = device.shaderSignedZeroInfNanPreserveFloat16 = false;
    assert_int_equal(declared_widths(&device, DENORM_PRESERVE), 0);
    assert_int_equal(declared_widths(&device, INF_NAN_PRESERVE), 32);
    assert_int_equal(declared_widths(&device, ROUND_TO_NEAREST), 16 + 32 + 64);
}

static void matrix_shaders_are_told_from_portable_ones(void **state) {
    (void)state;
    assert_true(spirv_uses_matrices(shader_attention_matrix.pushed));
    assert_false(spirv_uses_matrices(shader_attention_portable.pushed));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wider_types_follow_f16_only_where_the_device_ties_them),
        cmocka_unit_test(nothing_is_declared_that_the_device_lacks),
        cmocka_unit_test(matrix_shaders_are_told_from_portable_ones)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

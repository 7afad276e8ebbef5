#include "emulation/gpus.h"

#include "base/support.h"

// A lane has a whole line of an operand, and the upper half of the subgroup repeats the lower. The halves
// take the rows of a sum in turn.
static uint32_t rdna3_place_bit(struct tile_form form, uint32_t lane_bit) {
    return lane_bit < 16 ? lane_bit * form.depth : form.use == TILE_SUM;
}

// Each half of the subgroup has half of every line.
static uint32_t rdna4_place_bit(struct tile_form form, uint32_t lane_bit) {
    return lane_bit < 16 ? lane_bit * form.depth : form.depth / 2;
}

// The words of a left tile are dealt to the lanes in turn. Of the others, a lane has a column.
static uint32_t intel_place_bit(struct tile_form form, uint32_t lane_bit) {
    return lane_bit * (form.use == TILE_LEFT ? 32 / form.element_bits : form.depth);
}

static const struct emulated_gpu gpus[] = {
    {"rdna3", VK_DRIVER_ID_MESA_RADV, 32, UINT32_MAX, 64 * KIB, 16, 16, 16, 16, true, rdna3_place_bit},
    {"rdna4", VK_DRIVER_ID_MESA_RADV, 32, UINT32_MAX, 64 * KIB, 16, 16, 16, 16, true, rdna4_place_bit},
    {"dg2", VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA, 8, 128, 48 * KIB, 8, 8, 16, 32, false, intel_place_bit},
    {"xe2", VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA, 16, 64, 48 * KIB, 8, 16, 16, 32, true, intel_place_bit},
};

const struct emulated_gpu *emulated_gpu_named(const char *name) {
    for (size_t i = 0; name && i < COUNT_OF(gpus); i++) {
        if (strcmp(gpus[i].name, name) == 0) {
            return &gpus[i];
        }
    }
    return NULL;
}

static VkCooperativeMatrixPropertiesKHR shape_of(const struct emulated_gpu *gpu, VkComponentTypeKHR operands,
                                                 VkComponentTypeKHR sums) {
    return (VkCooperativeMatrixPropertiesKHR){
        .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR,
        .MSize = gpu->m,
        .NSize = gpu->n,
        .KSize = operands == VK_COMPONENT_TYPE_FLOAT16_KHR ? gpu->f16_k : gpu->int8_k,
        .AType = operands,
        .BType = operands,
        .CType = sums,
        .ResultType = sums,
        .scope = VK_SCOPE_SUBGROUP_KHR};
}

uint32_t emulated_shapes(const struct emulated_gpu *gpu,
                         VkCooperativeMatrixPropertiesKHR shapes[MOST_EMULATED_SHAPES]) {
    shapes[0] = shape_of(gpu, VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR);
    shapes[1] = shape_of(gpu, VK_COMPONENT_TYPE_SINT8_KHR, VK_COMPONENT_TYPE_SINT32_KHR);
    shapes[2] = shape_of(gpu, VK_COMPONENT_TYPE_UINT8_KHR, VK_COMPONENT_TYPE_UINT32_KHR);
    shapes[3] = shape_of(gpu, VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT16_KHR);
    return gpu->has_f16_sums ? 4 : 3;
}

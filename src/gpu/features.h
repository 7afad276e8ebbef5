// The Vulkan features that Scoria's shaders rest on: one list both to check a device and to open it.
#pragma once

#include "gpu/api.h"

// clang-format off
#define REQUIRED_FEATURES(X) \
    X(core.features, shaderInt64) X(v11, storageBuffer16BitAccess) X(v12, storageBuffer8BitAccess) \
    X(v12, scalarBlockLayout) X(v12, timelineSemaphore) X(v12, bufferDeviceAddress) \
    X(v13, subgroupSizeControl) X(v13, computeFullSubgroups) X(v13, shaderIntegerDotProduct) X(v13, maintenance4)

#define COOPMAT_FEATURES(X) \
    X(v12, shaderFloat16) X(v12, vulkanMemoryModel) X(v12, vulkanMemoryModelDeviceScope) \
    X(v12, shaderInt8) X(matrix, cooperativeMatrix)
// clang-format on

struct features {
    VkPhysicalDeviceFeatures2 core;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceVulkan13Features v13;
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix;
    VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics;
};

// Clears every feature and chains the structs from `core`, the last two only on request.
static inline void features_init(struct features *features, bool with_matrix, bool with_statistics) {
    void *statistics = with_statistics ? &features->statistics : NULL;
    *features = (struct features){
        .core = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &features->v11},
        .v11 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, .pNext = &features->v12},
        .v12 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .pNext = &features->v13},
        .v13 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
                .pNext = with_matrix ? &features->matrix : statistics},
        .matrix = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR,
                   .pNext = statistics},
        .statistics = {.sType =
                           VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR},
    };
}

// What Scoria reads in a shader's SPIR-V, and what it adds there for one device.
#pragma once

#include "gpu/api.h"
#include "gpu/program.h"

// The float widths that each execution mode is declared for, as a sum of 16, 32 and 64.
struct float_controls {
    uint32_t denorm_preserve, inf_nan_preserve, round_to_nearest;
};

// Kernels count on f16 subnormals (most q6_K scales are), on comparisons with infinity, and on conversions to
// f16 that round to nearest. Vulkan promises each only to a shader that declares it, and a shader may declare
// only what the device supports.
struct float_controls float_controls_of(const VkPhysicalDeviceVulkan12Properties *properties);

// Returns a copy of the code that declares the controls, for the caller to free, or NULL when out of memory.
uint32_t *spirv_declare(struct gpu_code code, struct float_controls controls, size_t *bytes);

bool spirv_uses_matrices(struct gpu_code code);

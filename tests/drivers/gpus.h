// What Mesa's drivers offer on each GPU, and what Scoria would find out by running kernels there.
#pragma once

#include "gpu/device.h"

struct known_gpu {
    const char *name;        // as on_gpu.sh takes it
    const char *device_name; // a part of Vulkan's
    bool has_matrices;
    struct gpu_tile_layout layout; // all zero where the probe would find none that it knows
};

// NULL for an unknown name.
const struct known_gpu *known_gpu_named(const char *name);

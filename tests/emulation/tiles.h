// Turns a shader's cooperative matrices into arrays, of which each lane holds what it would on another GPU.
#pragma once

#include "emulation/gpus.h"
#include "emulation/spirv.h"

// The caller frees the words.
struct words emulate_tiles(const struct emulated_gpu *gpu, struct words shader,
                           const VkSpecializationInfo *constants);

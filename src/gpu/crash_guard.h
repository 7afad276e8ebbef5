// The shaders that have crashed a driver's compiler, as files in the cache folder. A crash denies the shader
// with any constants, since its next variant would likely crash too.
#pragma once

#include "gpu/program.h"

// Calls `compile`, or returns false if the kernel is denied.
bool crash_guard_compile(const struct gpu_caps *caps, const struct gpu_kernel *kernel,
                         void (*compile)(void *context), void *context);

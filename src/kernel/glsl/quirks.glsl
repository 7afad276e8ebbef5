// The driver's quirks, which every pipeline gets as a specialisation constant.
#ifndef SCORIA_KERNEL_QUIRKS_GLSL
#define SCORIA_KERNEL_QUIRKS_GLSL

#include "gpu/quirks.h"

layout(constant_id = GPU_CONSTANT_QUIRKS) const uint QUIRKS = 0;

#endif

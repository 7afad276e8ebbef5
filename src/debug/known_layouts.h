// The tile layouts that Mesa's source gives RADV, for a device on which the probe cannot run. They
// decide only what `scoria kernels` compiles. A kernel that runs never rests on them.
#pragma once

#include "gpu/device.h"

// All zero for another driver.
struct gpu_tile_layout known_tile_layout(const struct gpu_caps *caps);

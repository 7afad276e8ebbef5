// Reads the layout of a cooperative-matrix tile off the device.
#pragma once

#include "gpu/device.h"

// The device is open and has cooperative matrices. The layout is all zero if it fits no known pattern, or if
// the driver refuses the probe. Fails only for a passing cause, which is not cached.
bool tile_layout_find(struct gpu_device *device, struct gpu_tile_layout *layout, struct error *error);

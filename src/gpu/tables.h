// Constant tables that shaders read, such as codebooks.
#pragma once

#include "gpu/device.h"

// The address of the device's copy of `data`, which is static and never changes. The first call for a table
// uploads it, and the copy lasts until the device closes. Any thread may call this on an open device. Returns
// 0 on failure.
uint64_t gpu_table_address(struct gpu_device *device, const void *data, uint64_t bytes, struct error *error);

// How a device spreads a left-hand tile [row, k] over the lanes of a subgroup. Vulkan leaves that open, so it
// is read off the device. Where it fits this pattern, lanes can decode weights straight into tiles. A lane
// holds tile k / parts elements of one row, then as many of the next. For element i of its row r:
//
//   part = lane / part_stride % parts      (which of the lanes that share a row this is)
//   row  = lane / row_stride % row_lanes + row_lanes * r
//   k    = (i / cluster * parts + part) * cluster + i % cluster
#pragma once

#include "gpu/device.h"

struct tile_layout {
    uint32_t parts, part_stride;
    uint32_t row_lanes, row_stride;
    uint32_t cluster; // even
};

// Runs a probe the first time. Fails if the device's layout is another one.
bool tile_layout_of(struct gpu_device *device, struct tile_layout *layout);

#include "debug/known_layouts.h"

struct gpu_tile_layout known_tile_layout(const struct gpu_caps *caps) {
    // ANV's layout is none that the direct kernels take (select/tile_layout.c).
    if (!strstr(caps->driver, "radv") || caps->limits.subgroup_size != 32) {
        return (struct gpu_tile_layout){0};
    }
    if (strstr(caps->name, "GFX12")) {
        // RDNA4 gives each half of the subgroup half of every row.
        return (struct gpu_tile_layout){
            .parts = 2, .part_stride = 16, .row_lanes = 16, .row_stride = 1, .cluster = 8};
    }
    // RDNA3 gives a lane a whole row, and repeats the tile in the upper half of the subgroup.
    return (struct gpu_tile_layout){
        .parts = 1, .part_stride = 1, .row_lanes = 16, .row_stride = 1, .cluster = 2};
}

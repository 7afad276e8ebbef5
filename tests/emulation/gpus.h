// The GPUs that the layer can stand in for, as Mesa 26's drivers report them and lay their tiles out.
#pragma once

#include "gpu/api.h"

// SPIR-V's numbers.
enum tile_use { TILE_LEFT, TILE_RIGHT, TILE_SUM };

// A tile is a number of lines of `depth` elements: the rows of a left tile, and the columns of the others. An
// element's place is line * depth + its index in the line.
struct tile_form {
    enum tile_use use;
    uint32_t lines, depth, element_bits;
};

struct emulated_gpu {
    const char *name;
    VkDriverId driver;
    uint32_t lanes, subgroups, shared_bytes; // the last two of a workgroup
    uint32_t m, n, f16_k, int8_k;
    bool has_f16_sums;
    // Each bit of a lane's number stands for one bit of the places that it holds. This returns that bit, or 0
    // where the lanes hold copies. A lane's elements count through the remaining bits.
    uint32_t (*place_bit)(struct tile_form form, uint32_t lane_bit);
};

#define MOST_EMULATED_SHAPES 4

// NULL if there is none.
const struct emulated_gpu *emulated_gpu_named(const char *name);
// Returns their number.
uint32_t emulated_shapes(const struct emulated_gpu *gpu,
                         VkCooperativeMatrixPropertiesKHR shapes[MOST_EMULATED_SHAPES]);

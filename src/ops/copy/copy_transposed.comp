#version 460
// Copies a source that is packed along dimension 1 to a target packed along dimension 0, a tile at a time.
#include "ops/copy/copy.h"
#define ARGUMENTS copy_arguments
#include "kernel/glsl/kernel.glsl"
#include "ops/copy/source.glsl"

const uint STEPS = TRANSPOSE_TILE * TRANSPOSE_TILE / THREADS;
// The extra word puts each line's start in another bank.
shared uint tile[TRANSPOSE_TILE][TRANSPOSE_TILE + 1];

bool is_inside(uvec4 index) {
    return index.x < args.shape.columns && index.y < args.shape.extent1.value;
}

void main() {
    const uint batch = quotient(GROUP.z, args.shape.extent2);
    const uvec4 corner = uvec4(GROUP.xy * TRANSPOSE_TILE, GROUP.z - batch * args.shape.extent2.value, batch);
    const uint along = THREAD % TRANSPOSE_TILE;

    // Lines past the edge read the last element again, which keeps branches from between the loads.
    const uvec4 last = uvec4(args.shape.columns - 1, args.shape.extent1.value - 1, corner.zw);
    [[unroll]] for (uint step = 0; step < STEPS; step++) {
        const uint line = (step * THREADS + THREAD) / TRANSPOSE_TILE;
        const uvec4 index = min(corner + uvec4(line, along, 0, 0), last);
        const u64 source =
            comes_from_first(index) ? address_of(args.first.tensor, index) : address_of(args.second, index);
        tile[line][along] = load_element_bits(SOURCE_TYPE, 1, source).x;
    }
    barrier();
    [[unroll]] for (uint step = 0; step < STEPS; step++) {
        const uint line = (step * THREADS + THREAD) / TRANSPOSE_TILE;
        const uvec4 index = corner + uvec4(along, line, 0, 0);
        if (is_inside(index)) {
            store_element_bits(TARGET_TYPE, 1, address_of(args.target, index),
                               convert_element_bits(SOURCE_TYPE, TARGET_TYPE, uvec4(tile[along][line])));
        }
    }
}

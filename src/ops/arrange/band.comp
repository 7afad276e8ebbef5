#version 460
// Keeps a band of each matrix's diagonals, and puts a constant elsewhere.
#include "ops/arrange/arrange.h"
#define ARGUMENTS band_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = BAND_WIDTH_CONSTANT) const uint WIDTH = 1;

void main() {
    uvec4 index;
    if (!walk_index(WIDTH, index)) {
        return;
    }
    const ivec4 diagonals = int(index.x) - int(index.y) + ivec4(0, 1, 2, 3);
    const bvec4 kept = equal(clamp(diagonals, args.lowest, args.highest), diagonals);
    const uvec4 bits = load_element_bits(ELEMENT_F32, WIDTH, address_of(args.source, index));
    store_element_bits(ELEMENT_F32, WIDTH, address_of(args.result, index),
                       mix(uvec4(floatBitsToUint(args.elsewhere)), bits, kept));
}

#version 460
// The source at an offset, with EDGE beyond it. WIDTH is that of the stores alone.
#include "ops/arrange/arrange.h"
#define ARGUMENTS shift_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = SHIFT_WIDTH_CONSTANT) const uint WIDTH = 1;
layout(constant_id = SHIFT_EDGE_CONSTANT) const uint EDGE = EDGE_ZERO;

uint source_index(uint index, uint dim) {
    const uint place = index + args.offset[dim], last = args.source.period[dim].value - 1;
    switch (EDGE) {
    case EDGE_WRAP: return remainder(place, args.source.period[dim]);
    case EDGE_MIRROR: return last - abs(int(last) - abs(int(place)));
    default: return place;
    }
}

void main() {
    uvec4 index;
    if (!walk_index(WIDTH, index)) {
        return;
    }
    uvec4 from, last, bits = uvec4(0);
    [[unroll]] for (uint dim = 0; dim < 4; dim++) {
        from[dim] = source_index(index[dim], dim);
        last[dim] = args.source.period[dim].value - 1;
    }
    [[unroll]] for (uint i = 0; i < WIDTH; i++) {
        from.x = source_index(index.x + i, 0);
        if (all(lessThanEqual(from, last))) {
            bits[i] = load_u32(address_of(args.source.tensor, from));
        }
    }
    store_element_bits(ELEMENT_F32, WIDTH, address_of(args.result, index), bits);
}

#version 460
// Sums a token's expert outputs, each times its weight, and runs a chain on the sum.
#include "ops/moe/moe.h"
#define ARGUMENTS combine_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/walk.glsl"

#define CHAIN(name) combine_##name
#define CHAIN_FIRST_CONSTANT COMBINE_CHAIN_CONSTANT
#define CHAIN_ARGUMENTS args
#include "kernel/glsl/chain.glsl"

layout(constant_id = MOE_WIDTH_CONSTANT) const uint WIDTH = 1;
layout(constant_id = COMBINE_USED_CONSTANT) const uint USED = 2;

void main() {
    uvec4 index;
    if (!walk_index(WIDTH, index)) {
        return;
    }
    precise vec4 total = vec4(0);
    [[unroll]] for (uint slot = 0; slot < USED; slot++) {
        const float weight = load_f32(address_of(args.weights, uvec4(0, slot, index.y, 0)));
        const u64 address = address_of(args.outputs, uvec4(index.x, slot, index.y, 0));
        total += load_elements(ELEMENT_F32, WIDTH, address) * weight;
    }
    total = combine_run(0, combine_length, total, ChainPlace(WIDTH, args.columns, index.y, index.x, NO_EXPERT));
    store_elements(ELEMENT_F32, WIDTH, address_of(args.result, index), total);
}

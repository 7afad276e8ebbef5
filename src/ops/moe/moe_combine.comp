#version 460
// Sums a token's expert outputs, each times its weight, and then the addends.
#include "ops/moe/moe.h"
#define ARGUMENTS combine_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/activation.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = 0) const uint WIDTH = 1;
layout(constant_id = 1) const uint USED = 2;
layout(constant_id = 2) const uint ADDENDS = 0;
layout(constant_id = 3) const bool GATED = false;

void main() {
    uvec4 index;
    if (!walk_index(WIDTH, index)) {
        return;
    }
    precise vec4 total = vec4(0);
    [[unroll]] for (uint slot = 0; slot < USED; slot++) {
        const float weight = load_f32(address_of(args.weights, uvec4(0, slot, index.y, 0)));
        const u64 quad = address_of(args.outputs, uvec4(index.x, slot, index.y, 0));
        total += load_elements(ELEMENT_F32, WIDTH, quad) * weight;
    }
    const u64 target = address_of(args.result, index);
    [[unroll]] for (uint i = 0; i < ADDENDS; i++) {
        const float factor = GATED && i == 0 ? sigmoid(load_f32(args.gates + index.y * 4ul)) : 1;
        total += load_elements(ELEMENT_F32, WIDTH, args.addends[i] + (target - args.result.address)) * factor;
    }
    store_elements(ELEMENT_F32, WIDTH, target, total);
}

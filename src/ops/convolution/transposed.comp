#version 460
// A transposed convolution in one dispatch: each pixel of the result adds up the taps that fall on it.
#include "ops/convolution/transposed.h"
#define ARGUMENTS transposed_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/teams.glsl"

layout(constant_id = TRANSPOSED_IMAGE_TYPE_CONSTANT) const uint IMAGE_TYPE = ELEMENT_F32;
layout(constant_id = TRANSPOSED_KERNEL_TYPE_CONSTANT) const uint KERNEL_TYPE = ELEMENT_F32;

void main() {
    uvec4 index;
    if (!team_index(index)) {
        return;
    }
    const uvec2 last_place = uvec2(quotient(index.x, args.step), quotient(index.y, args.step));
    float sum = 0;
    FOR_TERMS(term, args.terms) {
        const uint row = quotient(term, args.turns[0]), channel = quotient(row, args.turns[1]);
        const uvec2 place = last_place - uvec2(term - row * args.turns[0].value, row - channel * args.turns[1].value);
        const uvec2 tap = index.xy - place * args.step.value;
        const bool falls = term < args.terms &&
                           all(lessThan(uvec4(place, tap), uvec4(args.size[0], args.size[1], args.taps[0], args.taps[1])));
        const float pixel = load_element(IMAGE_TYPE, address_of(args.image, falls ? uvec4(place, channel, index.w) : uvec4(0)));
        const float weight = load_element(KERNEL_TYPE, address_of(args.kernel, falls ? uvec4(tap, index.z, channel) : uvec4(0)));
        sum += falls ? pixel * weight : 0;
    }
    sum = team_sum(sum);
    if (TEAM_LANE == 0) {
        store_f32(address_of(args.result, index), sum);
    }
}

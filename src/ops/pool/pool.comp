#version 460
// The maximum or the mean of each window. As on the CPU, a maximum is never below the least finite f32.
#include "ops/pool/pool.h"
#define ARGUMENTS pool_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/teams.glsl"

layout(constant_id = POOL_KIND_CONSTANT) const uint KIND = POOL_MAX;
layout(constant_id = POOL_TYPE_CONSTANT) const uint TYPE = ELEMENT_F32;
layout(constant_id = POOL_WIDTH_CONSTANT) const uint WIDTH = 1;

void main() {
    uvec4 index;
    if (!team_index(index)) {
        return;
    }
    const uvec2 size = uvec2(args.window.size[0], args.window.size[1]);
    const uvec2 corner = index.xy * uvec2(args.window.step[0], args.window.step[1]) -
                         uvec2(args.window.padding[0], args.window.padding[1]);
    const float neutral = KIND == POOL_MAX ? -uintBitsToFloat(0x7f7fffffu) : 0;
    float value = neutral, count = 0;
    FOR_TERMS(term, args.row_terms.value * args.window.taps[1]) {
        const uint row = quotient(term, args.row_terms);
        const uvec2 position = corner + uvec2((term - row * args.row_terms.value) * WIDTH, row);
        const bool is_inside = row < args.window.taps[1] && all(lessThan(position, size));
        const vec4 taps = load_elements(TYPE, WIDTH, address_of(args.image, uvec4(is_inside ? position : uvec2(0), index.zw)));
        FOR(i, WIDTH) {
            const float tap = is_inside ? taps[i] : neutral;
            value = KIND == POOL_MAX ? max(value, tap) : value + tap;
        }
        count += is_inside ? WIDTH : 0;
    }
    if (KIND == POOL_MAX) {
        value = team_max(value);
    } else {
        value = team_sum(value) / (KIND == POOL_MEAN_OF_INSIDE ? max(team_sum(count), 1) : args.window.taps[0] * args.window.taps[1]);
    }
    if (TEAM_LANE == 0) {
        store_f32(address_of(args.result, index), value);
    }
}

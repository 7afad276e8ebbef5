#version 460
// Each pixel adds up its share of the gradient of every window that covers it. That of a maximum goes to the
// first pixel that has it.
#include "ops/pool/pool.h"
#define ARGUMENTS pool_back_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = POOL_KIND_CONSTANT) const uint KIND = POOL_MAX;

#define PAIR(field) ivec2(args.field[0], args.field[1])

bool is_first_maximum(uvec4 index, ivec2 corner) {
    const ivec2 first = max(corner, 0), end = min(corner + PAIR(window.taps), PAIR(window.size));
    float greatest = -uintBitsToFloat(0x7f7fffffu);
    ivec2 found = ivec2(-1);
    for (int y = first.y; y < end.y; y++) {
        for (int x = first.x; x < end.x; x++) {
            const float value = load_f32(address_of(args.image, uvec4(x, y, index.zw)));
            found = value > greatest ? ivec2(x, y) : found;
            greatest = max(greatest, value);
        }
    }
    return found == ivec2(index.xy);
}

void main() {
    uvec4 index;
    if (!walk_index(1, index)) {
        return;
    }
    const ivec2 padded = ivec2(index.xy) + PAIR(window.padding), step = PAIR(window.step);
    const ivec2 first = max(padded - PAIR(window.taps) + step, 0) / step, end = min(max(padded + step, 0) / step, PAIR(places));
    float sum = 0;
    for (int y = first.y; y < end.y; y++) {
        for (int x = first.x; x < end.x; x++) {
            if (KIND != POOL_MAX || is_first_maximum(index, ivec2(x, y) * step - PAIR(window.padding))) {
                sum += load_f32(address_of(args.gradient, uvec4(x, y, index.zw)));
            }
        }
    }
    store_f32(address_of(args.result, index), KIND == POOL_MAX ? sum : sum / (args.window.taps[0] * args.window.taps[1]));
}

#version 460
// Filters along x and y, and takes the nearest plane along the other two axes. Positions are divided exactly, since
// their whole parts pick the pixels.
#include "ops/upscale/upscale.h"
#define ARGUMENTS upscale_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/divide.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = UPSCALE_FILTER_CONSTANT) const uint FILTER = FILTER_NEAREST;

u64 plane;

// Beyond its edges the image repeats its last pixel.
float pixel(ivec2 position) {
    const uvec2 inside = uvec2(clamp(position, ivec2(0), ivec2(args.size[0], args.size[1]) - 1));
    return load_f32(plane + inside.x * args.image.stride[0] + inside.y * args.image.stride[1]);
}

float bilinear(vec2 position) {
    const ivec2 first = ivec2(floor(position));
    const vec2 far = clamp(position - vec2(max(first, 0)), 0, 1), near = 1 - far;
    return (pixel(first) * near.x + pixel(first + ivec2(1, 0)) * far.x) * near.y +
           (pixel(first + ivec2(0, 1)) * near.x + pixel(first + 1) * far.x) * far.y;
}

// Keys's kernel with a = -0.75, for the pixels from one before `fraction` to two after it.
vec4 cubic_weights(float fraction) {
    const float A = -0.75;
    const vec2 inner = vec2(fraction, 1 - fraction), outer = inner + 1;
    const vec2 near = ((A + 2) * inner - (A + 3)) * inner * inner + 1, far = A * (((outer - 5) * outer + 8) * outer - 4);
    return vec4(far.x, near, far.y);
}

float bicubic(vec2 position) {
    const vec2 whole = floor(position);
    const vec4 across = cubic_weights(position.x - whole.x), down = cubic_weights(position.y - whole.y);
    float sum = 0;
    FOR(y, 4) {
        float row = 0;
        FOR(x, 4) { row += pixel(ivec2(whole) + ivec2(x, y) - 1) * across[x]; }
        sum += row * down[y];
    }
    return sum;
}

// `centre` is measured from the image's corner.
float antialiased(vec2 centre) {
    const vec2 support = vec2(args.support[0], args.support[1]);
    precise const vec2 low = centre - support + args.pixel_centre, high = centre + support + args.pixel_centre;
    const ivec2 first = max(ivec2(low), 0), end = min(ivec2(high), ivec2(args.size[0], args.size[1]));
    float sum = 0, total = 0;
    for (int y = first.y; y < end.y; y++) {
        for (int x = first.x; x < end.x; x++) {
            const vec2 weights = max(1 - abs((vec2(x, y) - centre + args.pixel_centre) / support), 0);
            const float weight = weights.x * weights.y;
            sum += weight > 0 ? weight * pixel(ivec2(x, y)) : 0;
            total += weight;
        }
    }
    return total > 0 ? sum / total : 0;
}

void main() {
    uvec4 index;
    if (!walk_index(1, index)) {
        return;
    }
    vec4 position;
    FOR(dim, 4) {
        position[dim] = divide_exactly(index[dim] + (FILTER != FILTER_NEAREST && dim < 2 ? args.pixel_centre : 0), args.scale[dim]);
    }
    plane = address_of(args.image, uvec4(0, 0, min(uvec2(position.zw), uvec2(args.size[2], args.size[3]) - 1)));
    const float value = FILTER == FILTER_NEAREST    ? pixel(ivec2(position.xy))
                        : FILTER == FILTER_BILINEAR ? bilinear(position.xy - args.pixel_centre)
                        : FILTER == FILTER_BICUBIC  ? bicubic(position.xy - args.pixel_centre)
                                                    : antialiased(position.xy);
    store_f32(address_of(args.result, index), value);
}

#version 460
// Convolves each channel with a kernel of its own. A thread takes ROWS results below each other, and loads a pixel
// once for all of them.
#include "ops/convolution/depthwise.h"
#define ARGUMENTS depthwise_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/patches.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = DEPTHWISE_IMAGE_TYPE_CONSTANT) const uint IMAGE_TYPE = ELEMENT_F32;
layout(constant_id = DEPTHWISE_KERNEL_TYPE_CONSTANT) const uint KERNEL_TYPE = ELEMENT_F32;
layout(constant_id = DEPTHWISE_CHANNELS_FIRST_CONSTANT) const bool CHANNELS_FIRST = false;
layout(constant_id = DEPTHWISE_ROWS_CONSTANT) const uint ROWS = 1;
layout(constant_id = DEPTHWISE_TAPS_ACROSS_CONSTANT) const uint TAPS_ACROSS = 3;
layout(constant_id = DEPTHWISE_TAPS_DOWN_CONSTANT) const uint TAPS_DOWN = 3;
layout(constant_id = DEPTHWISE_STEP_DOWN_CONSTANT) const uint STEP_DOWN = 1;

// The taps along y are taken in runs of this many. With more than one row there is one run, and no dilation.
const uint RUN = TAPS_DOWN <= DEPTHWISE_MOST_UNROLLED_TAPS ? TAPS_DOWN : 1;
const uint PIXELS = (ROWS - 1) * STEP_DOWN + RUN;

void main() {
    uvec4 index;
    if (!walk_index(1, index)) {
        return;
    }
    index = CHANNELS_FIRST ? index.yzxw : index;
    index.y *= ROWS;
    const Pixel corner = corner_of(uvec4(index.xy, 0, index.w));
    const uint plane = corner.offset + index.z * args.patches.channel_stride;
    const u64 kernel = args.kernel + index.z * args.kernel_stride[2];
    float sums[ROWS];
    FOR(row, ROWS) { sums[row] = 0; }
    for (uint first = 0; first < TAPS_DOWN; first += RUN) {
        for (uint across = 0; across < TAPS_ACROSS; across++) {
            const uint x = across * args.patches.axes[0].dilation;
            float pixels[PIXELS];
            FOR(i, PIXELS) {
                const uint y = (first + i) * args.patches.axes[1].dilation;
                pixels[i] = 0;
                if (all(lessThan(corner.position.xy + uvec2(x, y), PATCH_AXES(size).xy))) {
                    pixels[i] = load_element(IMAGE_TYPE, args.patches.image + (plane + x * args.patches.axes[0].stride + y * args.patches.axes[1].stride));
                }
            }
            FOR(down, RUN) {
                const float weight = load_element(KERNEL_TYPE, kernel + (across * args.kernel_stride[0] + (first + down) * args.kernel_stride[1]));
                FOR(row, ROWS) { sums[row] = fma(weight, pixels[row * STEP_DOWN + down], sums[row]); }
            }
        }
    }
    const u64 target = address_of(args.result, index);
    FOR(row, ROWS) {
        if (index.y + row < args.patches.axes[1].places.value) {
            store_f32(target + row * args.result.stride[1], sums[row]);
        }
    }
}

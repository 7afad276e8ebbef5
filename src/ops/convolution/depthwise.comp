#version 460
// Convolves each channel with a kernel of its own. A thread takes ROWS results below each other, which share the
// loads of the weights.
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

void main() {
    uvec4 index;
    if (!walk_index(1, index)) {
        return;
    }
    index = CHANNELS_FIRST ? index.yzxw : index;
    index.y *= ROWS;
    float sums[ROWS];
    FOR(row, ROWS) { sums[row] = 0; }
    for (uint down = 0; down < TAPS_DOWN; down++) {
        for (uint across = 0; across < TAPS_ACROSS; across++) {
            const uint offset = across * args.kernel_stride[0] + down * args.kernel_stride[1] + index.z * args.kernel_stride[2];
            const float weight = load_element(KERNEL_TYPE, args.kernel + offset);
            const Pixel reach = reach_of(uvec4(across, down, 0, index.z));
            FOR(row, ROWS) {
                sums[row] += weight * load_tap(IMAGE_TYPE, corner_of(uvec4(index.x, index.y + row, 0, index.w)), reach);
            }
        }
    }
    FOR(row, ROWS) {
        if (index.y + row < args.patches.axes[1].places.value) {
            store_f32(address_of(args.result, index + uvec4(0, row, 0, 0)), sums[row]);
        }
    }
}

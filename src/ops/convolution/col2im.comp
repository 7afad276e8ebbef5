#version 460
// Each pixel adds up the taps that fall on it.
#include "ops/convolution/im2col.h"
#define ARGUMENTS col2im_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = IM2COL_SOURCE_TYPE_CONSTANT) const uint SOURCE_TYPE = ELEMENT_F32;
layout(constant_id = IM2COL_RESULT_TYPE_CONSTANT) const uint RESULT_TYPE = ELEMENT_F32;

// Without dilation, only every `step`th tap can fall on a pixel.
#define FOR_TAPS(tap, axis, padded) \
    for (uint tap = axis.dilation == 1 ? remainder(max(padded, 0), axis.step) : 0; tap < axis.taps; \
         tap += axis.dilation == 1 ? axis.step.value : 1)

// Returns whether the tap of some place falls on the pixel. `offset` is that tap's, or else 0.
bool find_tap(col2im_axis axis, int padded, uint tap, out u64 offset) {
    const int distance = padded - int(tap * axis.dilation);
    const uint place = quotient(max(distance, 0), axis.step);
    const bool falls = int(place * axis.step.value) == distance && place < axis.places;
    offset = falls ? tap * axis.tap_stride + place * axis.place_stride : 0;
    return falls;
}

void main() {
    uvec4 index;
    if (!walk_index(1, index)) {
        return;
    }
    const u64 columns = args.columns + index.z * args.channel_stride + index.w * args.batch_stride;
    const ivec2 padded = ivec2(index.xy) + ivec2(args.axes[0].padding, args.axes[1].padding);
    float sum = 0;
    FOR_TAPS(down, args.axes[1], padded.y) {
        u64 row, column;
        const bool has_row = find_tap(args.axes[1], padded.y, down, row);
        FOR_TAPS(across, args.axes[0], padded.x) {
            const bool has_column = find_tap(args.axes[0], padded.x, across, column);
            const float value = load_element(SOURCE_TYPE, columns + row + column);
            sum += has_row && has_column ? value : 0;
        }
    }
    store_element(RESULT_TYPE, address_of(args.result, index), sum);
}

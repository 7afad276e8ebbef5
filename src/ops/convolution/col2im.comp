#version 460
// Each pixel adds up the taps that fall on it. A thread takes one pixel of COL2IM_CHANNELS channels, which share
// the search for those taps.
#include "ops/convolution/im2col.h"
#define ARGUMENTS col2im_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = IM2COL_SOURCE_TYPE_CONSTANT) const uint SOURCE_TYPE = ELEMENT_F32;
layout(constant_id = IM2COL_RESULT_TYPE_CONSTANT) const uint RESULT_TYPE = ELEMENT_F32;
layout(constant_id = COL2IM_TURNS_CONSTANT) const uint TURNS_ACROSS = 1;
layout(constant_id = COL2IM_TURNS_CONSTANT + 1) const uint TURNS_DOWN = 1;

// Returns whether the turn's tap of some place falls on the pixel. `offset` is that tap's, or else 0. Without
// dilation only every `step`th tap can, and the turns skip the others.
bool find_tap(col2im_axis axis, uint pixel, uint turn, out uint offset) {
    const int padded = int(pixel) + axis.padding;
    const uint tap = axis.dilation == 1 ? remainder(max(padded, 0), axis.step) + turn * axis.step.value : turn;
    const int distance = padded - int(tap * axis.dilation);
    const uint place = quotient(max(distance, 0), axis.step);
    const bool falls = tap < axis.taps && int(place * axis.step.value) == distance && place < axis.places;
    offset = falls ? tap * axis.tap_stride + place * axis.place_stride : 0;
    return falls;
}

void main() {
    uvec4 index;
    if (!walk_index(1, index)) {
        return;
    }
    index.z *= COL2IM_CHANNELS;
    const u64 columns = args.columns + index.w * args.batch_stride;
    float sums[COL2IM_CHANNELS];
    FOR(i, COL2IM_CHANNELS) { sums[i] = 0; }
    for (uint down = 0; down < TURNS_DOWN; down++) {
        uint row, column;
        const bool has_row = find_tap(args.axes[1], index.y, down, row);
        for (uint across = 0; across < TURNS_ACROSS; across++) {
            const bool has_column = find_tap(args.axes[0], index.x, across, column);
            FOR(i, COL2IM_CHANNELS) {
                const float value = load_element(SOURCE_TYPE, columns + (row + column + min(index.z + i, args.channels - 1) * args.channel_stride));
                sums[i] += has_row && has_column ? value : 0;
            }
        }
    }
    const u64 target = address_of(args.result, index);
    FOR(i, COL2IM_CHANNELS) {
        if (index.z + i < args.channels) {
            store_element(RESULT_TYPE, target + i * args.result.stride[2], sums[i]);
        }
    }
}

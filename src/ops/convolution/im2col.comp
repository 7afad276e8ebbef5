#version 460
// Writes the patches out. Neighbouring threads take neighbouring elements of a patch.
#include "ops/convolution/im2col.h"
#define ARGUMENTS im2col_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/patches.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = IM2COL_SOURCE_TYPE_CONSTANT) const uint SOURCE_TYPE = ELEMENT_F32;
layout(constant_id = IM2COL_RESULT_TYPE_CONSTANT) const uint RESULT_TYPE = ELEMENT_F32;

void main() {
    uvec4 index;
    if (!walk_index(1, index)) {
        return;
    }
    const uvec3 places = PATCH_AXES(places.value);
    const uint first = index.y * IM2COL_RUN, image = quotient(index.w, args.patches.axes[2].places);
    const Pixel reach = reach_of(split_element(index.x));
    float values[IM2COL_RUN];
    FOR(i, IM2COL_RUN) {
        values[i] = load_tap(SOURCE_TYPE, corner_of(uvec4(first + i, index.z, index.w - image * places.z, image)), reach);
    }
    const uint row = (index.w * places.y + index.z) * places.x + first;
    const u64 target = args.result + (u64(row) * args.patches.elements + index.x) * element_bytes(RESULT_TYPE);
    FOR(i, IM2COL_RUN) {
        if (first + i < places.x) {
            store_element(RESULT_TYPE, target + u64(args.patches.elements) * (i * element_bytes(RESULT_TYPE)), values[i]);
        }
    }
}

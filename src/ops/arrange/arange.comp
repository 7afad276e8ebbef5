#version 460
// result = start + step * column
#include "ops/arrange/arrange.h"
#define ARGUMENTS arange_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/walk.glsl"

void main() {
    uvec4 index;
    if (walk_index(1, index)) {
        store_f32(address_of(args.result, index), fma(args.step, float(index.x), args.start));
    }
}

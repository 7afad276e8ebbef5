#version 460
// result[column, row] = the sum over k of left[column, k] * right[row, k]
#include "ops/algebra/algebra.h"
#define ARGUMENTS out_prod_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = OUT_PROD_WIDTH_CONSTANT) const uint WIDTH = 1;
layout(constant_id = OUT_PROD_LEFT_TYPE_CONSTANT) const uint LEFT_TYPE = ELEMENT_F32;
layout(constant_id = OUT_PROD_RIGHT_TYPE_CONSTANT) const uint RIGHT_TYPE = ELEMENT_F32;

void main() {
    uvec4 index;
    if (!walk_index(WIDTH, index)) {
        return;
    }
    index.y *= OUTER_ROWS;
    const u64 left = address_of(args.left, uvec4(index.x, 0, quotient(index.z, args.sharing[0]), quotient(index.w, args.sharing[1])));
    u64 right[OUTER_ROWS];
    vec4 sums[OUTER_ROWS];
    [[unroll]] for (uint i = 0; i < OUTER_ROWS; i++) {
        right[i] = address_of(args.right, uvec4(min(index.y + i, args.rows - 1), 0, index.zw));
        sums[i] = vec4(0);
    }
    for (uint k = 0; k < args.terms; k++) {
        const vec4 columns = load_elements(LEFT_TYPE, WIDTH, left + k * args.left.stride[1]);
        [[unroll]] for (uint i = 0; i < OUTER_ROWS; i++) {
            sums[i] += columns * load_element(RIGHT_TYPE, right[i] + k * args.right.stride[1]);
        }
    }
    [[unroll]] for (uint i = 0; i < OUTER_ROWS; i++) {
        if (index.y + i < args.rows) {
            store_elements(ELEMENT_F32, WIDTH, address_of(args.result, index) + i * args.result.stride[1], sums[i]);
        }
    }
}

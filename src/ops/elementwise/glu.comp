#version 460
// A gated linear unit: first is the gate, and second, of the same shape, is what it lets through.
#include "ops/elementwise/elementwise.h"
#define ARGUMENTS elementwise_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/activation.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = ELEMENTWISE_WIDTH_CONSTANT) const uint WIDTH = 1;
layout(constant_id = ELEMENTWISE_RESULT_TYPE_CONSTANT) const uint RESULT_TYPE = ELEMENT_F32;
layout(constant_id = ELEMENTWISE_FUNCTION_CONSTANT) const uint FUNCTION = GLU_SWIGLU;

void main() {
    uvec4 index;
    if (!walk_index(WIDTH, index)) {
        return;
    }
    vec4 values = load_elements(RESULT_TYPE, WIDTH, address_of(args.first, index));
    const vec4 up = load_elements(RESULT_TYPE, WIDTH, address_of(args.second.tensor, index));
    [[unroll]] for (uint i = 0; i < WIDTH; i++) {
        values[i] = gated_linear_unit(FUNCTION, values[i], up[i], args.parameters[0], args.parameters[1]);
    }
    store_elements(RESULT_TYPE, WIDTH, address_of(args.result, index), values);
}

#version 460
// result = FUNCTION(first)
#include "ops/elementwise/elementwise.h"
#define ARGUMENTS elementwise_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/activation.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = ELEMENTWISE_WIDTH_CONSTANT) const uint WIDTH = 1;
layout(constant_id = ELEMENTWISE_RESULT_TYPE_CONSTANT) const uint RESULT_TYPE = ELEMENT_F32;
layout(constant_id = ELEMENTWISE_FUNCTION_CONSTANT) const uint FUNCTION = ACTIVATION_IDENTITY;

void main() {
    uvec4 index;
    if (!walk_index(WIDTH, index)) {
        return;
    }
    const vec4 parameters =
        vec4(args.parameters[0], args.parameters[1], args.parameters[2], args.parameters[3]);
    vec4 values =
        FUNCTION == ACTIVATION_FILL ? vec4(0) : load_elements(RESULT_TYPE, WIDTH, address_of(args.first, index));
    [[unroll]] for (uint i = 0; i < WIDTH; i++) {
        values[i] = activate(FUNCTION, values[i], parameters);
    }
    store_elements(RESULT_TYPE, WIDTH, address_of(args.result, index), values);
}

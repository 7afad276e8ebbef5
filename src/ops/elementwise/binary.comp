#version 460
// result = FIRST_FUNCTION(first) OPERATION SECOND_FUNCTION(second), with second repeated to fill the shape.
#include "ops/elementwise/elementwise.h"
#define ARGUMENTS elementwise_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/activation.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = ELEMENTWISE_WIDTH_CONSTANT) const uint WIDTH = 1;
layout(constant_id = ELEMENTWISE_RESULT_TYPE_CONSTANT) const uint RESULT_TYPE = ELEMENT_F32;
layout(constant_id = ELEMENTWISE_FIRST_TYPE_CONSTANT) const uint FIRST_TYPE = ELEMENT_F32;
layout(constant_id = ELEMENTWISE_SECOND_TYPE_CONSTANT) const uint SECOND_TYPE = ELEMENT_F32;
layout(constant_id = ELEMENTWISE_OPERATION_CONSTANT) const uint OPERATION = BINARY_ADD;
layout(constant_id = ELEMENTWISE_FIRST_FUNCTION_CONSTANT) const uint FIRST_FUNCTION = ACTIVATION_IDENTITY;
layout(constant_id = ELEMENTWISE_SECOND_FUNCTION_CONSTANT) const uint SECOND_FUNCTION = ACTIVATION_IDENTITY;

float combine(float a, float b) {
    switch (OPERATION) {
    case BINARY_ADD: return a + b;
    case BINARY_SUB: return a - b;
    case BINARY_MUL: return a * b;
    default: return a / b;
    }
}

void main() {
    uvec4 index;
    if (!walk_index(WIDTH, index)) {
        return;
    }
    vec4 values = load_elements(FIRST_TYPE, WIDTH, address_of(args.first, index));
    const uvec4 second =
        load_broadcast_bits(SECOND_TYPE, WIDTH, address_of(args.second, index), args.second.tensor.stride[0]);
    [[unroll]] for (uint i = 0; i < WIDTH; i++) {
        values[i] = combine(activate(FIRST_FUNCTION, values[i], vec4(0)),
                            activate(SECOND_FUNCTION, decode_element(SECOND_TYPE, second[i]), vec4(0)));
    }
    store_elements(RESULT_TYPE, WIDTH, address_of(args.result, index), values);
}

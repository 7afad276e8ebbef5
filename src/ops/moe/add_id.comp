#version 460
// Adds to each row the bias of its expert. The id -1 adds nothing; any other id out of range gives NaN.
#include "ops/moe/moe.h"
#define ARGUMENTS add_id_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/activation.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = MOE_WIDTH_CONSTANT) const uint WIDTH = 1;

void main() {
    uvec4 index;
    if (!walk_index(WIDTH, index)) {
        return;
    }
    vec4 values = load_elements(ELEMENT_F32, WIDTH, address_of(args.source, index));
    const uint id = load_u32(address_of(args.ids, uvec4(index.yz, 0, 0)));
    if (id < args.experts) {
        values += load_elements(ELEMENT_F32, WIDTH, address_of(args.biases, uvec4(index.x, id, 0, 0)));
    } else if (int(id) != -1) {
        values = vec4(NOT_A_NUMBER);
    }
    store_elements(ELEMENT_F32, WIDTH, address_of(args.result, index), values);
}

#version 460
// Copies, converts, repeats or joins, along the target's rows.
#include "ops/copy/copy.h"
#define ARGUMENTS copy_arguments
#include "kernel/glsl/kernel.glsl"
#include "ops/copy/source.glsl"

layout(constant_id = COPY_WIDTH_CONSTANT) const uint WIDTH = 1;

void main() {
    uvec4 index;
    if (!walk_index(WIDTH, index)) {
        return;
    }
    const bool is_first = comes_from_first(index);
    const u64 source = is_first ? address_of(args.first, index) : address_of(args.second, index);
    const u64 column_stride = is_first ? args.first.tensor.stride[0] : args.second.stride[0];
    const uvec4 bits = load_broadcast_bits(SOURCE_TYPE, WIDTH, source, column_stride);
    store_element_bits(TARGET_TYPE, WIDTH, address_of(args.target, index),
                       convert_element_bits(SOURCE_TYPE, TARGET_TYPE, bits));
}

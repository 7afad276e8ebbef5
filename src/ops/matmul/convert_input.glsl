// The start of the kernels that convert the input: how they read a column.
#include "ops/matmul/convert_input.h"
#define ARGUMENTS convert_input_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/element.glsl"
#define INPUT_K args.k
#include "ops/matmul/prologue.glsl"

layout(constant_id = CONVERT_SOURCE_TYPE_CONSTANT) const uint SOURCE_TYPE = ELEMENT_F32;
layout(constant_id = CONVERT_WIDE_CONSTANT) const bool WIDE = true; // the sources can be read four elements at a time

u64 values_start, gates_start;

// Returns the address of the workgroup's converted column.
u64 open_column() {
    const uint column = GROUP.y, index = args.first_column + column, plane = index / args.extent[0];
    const uvec4 place = uvec4(0, index % args.extent[0], plane % args.extent[1], plane / args.extent[1]);
    values_start = address_of(args.values, place);
    gates_start = address_of(args.gates, place);
    return args.columns + column * args.column_stride;
}

vec4 load_vec4(u64 start, u64 stride, uint first) {
    if (WIDE) {
        return load_elements(SOURCE_TYPE, 4, start + u64(min(first, args.k - 4)) * element_bytes(SOURCE_TYPE));
    }
    vec4 values;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        values[i] = load_element(SOURCE_TYPE, start + min(first + i, args.k - 1) * stride);
    }
    return values;
}

uint input_column(uint column) {
    return GROUP.y;
}

vec4 load_values(uint column, uint first) {
    return load_vec4(values_start, args.values.stride[0], first);
}

vec4 load_gates(uint column, uint first) {
    return load_vec4(gates_start, args.gates.stride[0], first);
}

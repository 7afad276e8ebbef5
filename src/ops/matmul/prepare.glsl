// The start of the kernels that prepare columns: how they read one.
#include "ops/matmul/prepare.h"
#define ARGUMENTS prepare_arguments
#include "ops/kernel.glsl"
#include "ops/activation.glsl"
#include "ops/element.glsl"

layout(constant_id = 0) const uint SOURCE_TYPE = ELEMENT_F32;
layout(constant_id = 1) const bool WIDE = true; // the sources can be read four elements at a time
layout(constant_id = 2) const uint GLU = NO_GLU;

u64 source_start, up_start;

// Returns the address of the prepared column.
u64 open_column(uint column) {
    const uint index = args.first_column + column, plane = index / args.extent[0];
    const uvec4 place = uvec4(0, index % args.extent[0], plane % args.extent[1], plane / args.extent[1]);
    source_start = address_of(args.source, place);
    up_start = address_of(args.up, place);
    return args.columns + column * args.column_stride;
}

vec4 load_quad(u64 start, u64 stride, uint first) {
    if (WIDE) {
        return load_elements(SOURCE_TYPE, 4, start + u64(first) * element_bytes(SOURCE_TYPE));
    }
    vec4 values = vec4(0);
    [[unroll]] for (uint i = 0; i < 4; i++) {
        if (first + i < args.depth) {
            values[i] = load_element(SOURCE_TYPE, start + (first + i) * stride);
        }
    }
    return values;
}

// Zero past the end.
vec4 activation_quad(uint first) {
    vec4 values = vec4(0);
    if (first < args.depth) {
        values = load_quad(source_start, args.source.stride[0], first);
        if (GLU != NO_GLU) {
            const vec4 up = load_quad(up_start, args.up.stride[0], first);
            [[unroll]] for (uint i = 0; i < 4; i++) {
                values[i] = gated_linear_unit(GLU, values[i], up[i], args.alpha, args.limit);
            }
        }
    }
    return values;
}

// The largest magnitude, as bits: compared that way a NaN wins, and so reaches the result.
uint peak_bits(vec4 values) {
    const uvec4 bits = floatBitsToUint(values) & 0x7fffffffu;
    return max(max(bits.x, bits.y), max(bits.z, bits.w));
}

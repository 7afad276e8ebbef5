#version 460
// Converts the input to f16, with each column's peak brought just below 2^15.
// Built optimised.
#include "ops/matmul/convert_column.glsl"

void store_vec4(u64 column, uint first, vec4 values) {
    if (first < args.padded_k) {
        store_u32x2(column + u64(first) * 2, uvec2(packHalf2x16(values.xz), packHalf2x16(values.yw)));
    }
}

void main() {
    const u64 column = open_column();
    const uint exponent = clamp(find_peak() >> 23, 16u, 254u);
    store_column(column, uintBitsToFloat((268u - exponent) << 23));
    if (THREAD == 0) {
        store_f32(column + u64(args.padded_k) * 2, uintBitsToFloat((exponent - 14u) << 23));
    }
}

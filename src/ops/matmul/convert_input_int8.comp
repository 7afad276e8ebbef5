#version 460
// Converts the input to INPUT_INT8_32. The GEMM kernels multiply a scale by INT8_SUM_BIAS, which would overflow
// near the top of f32's range, so a column with a peak from 2^100 up is first scaled down.
// Built optimised.
#include "ops/matmul/convert_column.glsl"

const float TWO_TO_32 = 4294967296.0;
float column_scale;

// A padded column is a multiple of 32 long, so the eight lanes that share a scale call this together.
void store_vec4(u64 column, uint first, vec4 values) {
    int total = 0;
    const uint bits = peak_bits(values);
    const float peak = peak_of_run(max(bits, subgroupShuffleXor(bits, 4)));
    const uint bytes = quantise_vec4(values, peak, total);
    const vec2 scale_and_sum = scale_and_sum_of_run(peak, total);
    if (first >= args.padded_k) {
        return;
    }
    store_u32(column + first, bytes);
    if (first % 16 == 0) {
        store_f32x2(column + (args.padded_k + first / 2),
                    first % 32 == 0 ? scale_and_sum : vec2(scale_and_sum.y, column_scale));
    }
}

void main() {
    const u64 column = open_column();
    const bool is_huge = find_peak() >> 23 >= 127 + 100;
    column_scale = is_huge ? TWO_TO_32 : 1;
    store_column(column, is_huge ? 1 / TWO_TO_32 : 1);
}

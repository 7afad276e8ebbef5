#version 460
// Converts columns of the input to INPUT_F32 or INPUT_INT8.
// Built optimised.
#include "ops/matmul/convert_input.glsl"

layout(constant_id = CONVERT_TO_INT8_CONSTANT) const bool TO_INT8 = true;

void store_vec4(u64 column, uint first, vec4 values) {
    int total = 0;
    const float peak = peak_of_run(peak_bits(values));
    const uint bytes = quantise_vec4(values, peak, total);
    const vec2 scale_and_sum = scale_and_sum_of_run(peak, total);
    if (first >= args.padded_k) {
        return;
    }
    if (!TO_INT8) {
        store_f32x4(column + u64(first) * 4, values);
        return;
    }
    store_u32(column + first, bytes);
    if (first % 16 == 0) {
        store_f32x2(column + (args.padded_k + first / 2), scale_and_sum);
    }
}

void main() {
    const u64 column = open_column();
    const uint start = GROUP.x * (4 * KEPT * THREADS);
    keep_input(start);
    [[unroll]] for (uint i = 0; i < KEPT; i++) {
        store_vec4(column, start + kept_place(i), kept[i]);
    }
}

#version 460
// Converts columns of the input to INPUT_F32 or INPUT_INT8.
// Built again as convert_input_chained, with PROLOGUE_HAS_CHAIN defined.
#include "ops/matmul/convert_input.glsl"

layout(constant_id = CONVERT_TO_INT8_CONSTANT) const bool TO_INT8 = true;

void store_vec4(u64 column, uint first, vec4 values) {
    vec2 scale_and_sum;
    const uint bytes = TO_INT8 ? quantise_vec4(values, peak_bits(values), scale_and_sum) : 0;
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
    const u64 column = open_column(GROUP.y);
    const uint start = GROUP.x * (4 * KEPT * THREADS);
    keep_input(start);
    [[unroll]] for (uint i = 0; i < KEPT; i++) {
        store_vec4(column, start + kept_place(i), kept[i]);
    }
}

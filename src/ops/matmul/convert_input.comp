#version 460
// Converts columns of the input to INPUT_F32 or INPUT_INT8.
// Built optimised.
#include "ops/matmul/convert_input.glsl"
#include "kernel/formats/runs.glsl"

layout(constant_id = CONVERT_RUN_DISTANCE_CONSTANT) const uint RUN_DISTANCE = 1;

void store_vec4(u64 column, uint first, vec4 values) {
    int total = 0;
    const float peak = peak_of_run(peak_bits(values));
    const uint bytes = quantise_vec4(values, peak, total);
    const vec2 scale_and_sum = scale_and_sum_of_run(peak, total);
    if (first >= args.padded_k) {
        return;
    }
    if (RUN_DISTANCE == 0) {
        store_f32x4(column + u64(first) * 4, values);
        return;
    }
    const uvec2 place = place_of_run(first / 16, max(RUN_DISTANCE, 1));
    store_u32(column + (place.y * (args.padded_k / 2) + place.x * 16 + first % 16), bytes);
    if (first % 16 == 0) {
        store_f32x2(column + (args.padded_k + place.x * 16 + place.y * 8), scale_and_sum);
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

#version 460
// Columns of floats or bytes.
#include "ops/matmul/convert_input.glsl"

layout(constant_id = 2) const bool TO_BYTES = true;

void store_quad(u64 column, uint first, vec4 values) {
    vec2 scale_and_sum;
    const uint bytes = TO_BYTES ? quantise_quad(values, scale_and_sum) : 0;
    if (first >= args.padded_k) {
        return;
    }
    if (!TO_BYTES) {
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
    keep_activations(start);
    [[unroll]] for (uint quad = 0; quad < KEPT; quad++) {
        store_quad(column, start + kept_place(quad), kept[quad]);
    }
}

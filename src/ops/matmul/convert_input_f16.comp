#version 460
// Converts a column of the input to f16 in each workgroup, scaled by a power of two that brings its peak just
// below 2^15. What a workgroup cannot keep between finding the peak and converting is computed twice.
// Built again as convert_input_f16_chained, with PROLOGUE_HAS_CHAIN defined.
#include "ops/matmul/convert_input.glsl"

shared uint subgroup_peaks[SUBGROUPS];

uint workgroup_max(uint value) {
    value = subgroupMax(value);
    if (LANE == 0) {
        subgroup_peaks[SUBGROUP] = value;
    }
    barrier();
    for (uint i = LANE; i < SUBGROUPS; i += SUBGROUP_SIZE) {
        value = max(value, subgroup_peaks[i]);
    }
    return subgroupMax(value);
}

void store_vec4(u64 column, uint first, vec4 values) {
    if (first < args.padded_k) {
        store_u32x2(column + u64(first) * 2, uvec2(packHalf2x16(values.xz), packHalf2x16(values.yw)));
    }
}

void main() {
    const u64 column = open_column(GROUP.y);
    const uint step = 4 * THREADS;
    keep_input(0);
    uint peak = 0;
    [[unroll]] for (uint i = 0; i < KEPT; i++) {
        peak = max(peak, peak_bits(kept[i]));
    }
    for (uint at = kept_place(KEPT); at < args.k; at += step) {
        peak = max(peak, peak_bits(compute_input(at)));
    }

    const uint exponent = clamp(workgroup_max(peak) >> 23, 16u, 254u);
    const float factor = uintBitsToFloat((268u - exponent) << 23);
    [[unroll]] for (uint i = 0; i < KEPT; i++) {
        store_vec4(column, kept_place(i), kept[i] * factor);
    }
    for (uint at = kept_place(KEPT); at < args.padded_k; at += step) {
        store_vec4(column, at, compute_input(at) * factor);
    }
    if (THREAD == 0) {
        store_f32(column + u64(args.padded_k) * 2, uintBitsToFloat((exponent - 14u) << 23));
    }
}

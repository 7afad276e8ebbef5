// For the kernels that convert a whole column in each workgroup, scaled by a power of two that follows from its
// peak. What a workgroup cannot keep between finding the peak and converting is computed twice.
#include "ops/matmul/convert_input.glsl"

// The kernel defines this. `first` may be past the column's end.
void store_vec4(u64 column, uint first, vec4 values);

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

// Fills `kept`, and returns the column's peak_bits.
uint find_peak() {
    keep_input(0);
    uint peak = 0;
    [[unroll]] for (uint i = 0; i < KEPT; i++) {
        peak = max(peak, peak_bits(kept[i]));
    }
    for (uint at = kept_place(KEPT); at < args.k; at += 4 * THREADS) {
        peak = max(peak, peak_bits(compute_input(at)));
    }
    return workgroup_max(peak);
}

void store_column(u64 column, float factor) {
    [[unroll]] for (uint i = 0; i < KEPT; i++) {
        store_vec4(column, kept_place(i), kept[i] * factor);
    }
    for (uint at = kept_place(KEPT); at < args.padded_k; at += 4 * THREADS) {
        store_vec4(column, at, compute_input(at) * factor);
    }
}

#version 460
// Converts the input to INPUT_INT8_128. Each 32 neighbouring threads share a scale.
// Built optimised.
#include "ops/matmul/convert_input.glsl"

const uint GROUP_THREADS = INT8_128_GROUP / 4;
const uint GROUP_LANES = SUBGROUP_SIZE < GROUP_THREADS ? SUBGROUP_SIZE : GROUP_THREADS;
const uint GROUP_SUBGROUPS = GROUP_THREADS / GROUP_LANES;
const uint LEAST_PEAK = (127 - 101) << 23; // 2^-101, whose scale is still a normal float

shared uint subgroup_peaks[KEPT][SUBGROUPS];
uint peaks[KEPT];

void find_peaks() {
    [[unroll]] for (uint i = 0; i < KEPT; i++) {
        peaks[i] = max(peak_bits(kept[i]), LEAST_PEAK);
        [[unroll]] for (uint distance = 1; distance < GROUP_LANES; distance *= 2) {
            peaks[i] = max(peaks[i], subgroupShuffleXor(peaks[i], distance));
        }
        if (GROUP_SUBGROUPS > 1 && LANE == 0) {
            subgroup_peaks[i][SUBGROUP] = peaks[i];
        }
    }
    if (GROUP_SUBGROUPS > 1) {
        barrier();
        [[unroll]] for (uint i = 0; i < KEPT; i++) {
            [[unroll]] for (uint other = 1; other < GROUP_SUBGROUPS; other++) {
                peaks[i] = max(peaks[i], subgroup_peaks[i][SUBGROUP ^ other]);
            }
        }
    }
}

void store_vec4(u64 column, uint first, vec4 values, float peak) {
    int total = 0;
    store_u32(column + first, quantise_vec4(values, peak, total));
    if (first % INT8_128_GROUP == 0) {
        const uint scale = floatBitsToUint(peak * (1 / (127 * INT8_128_HEADROOM))) & ~3u; // see add_group
        store_u32(column + (args.padded_k + first / INT8_128_GROUP * 4), scale);
    }
}

void main() {
    const u64 column = open_column();
    const uint start = GROUP.x * (4 * KEPT * THREADS);
    keep_input(start);
    find_peaks();
    [[unroll]] for (uint i = 0; i < KEPT; i++) {
        if (start + kept_place(i) < args.padded_k) {
            store_vec4(column, start + kept_place(i), kept[i], uintBitsToFloat(peaks[i]));
        }
    }
}

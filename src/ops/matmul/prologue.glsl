// Computes a column of activations as prologue.h describes, four elements to a thread. A run is 16 elements, so four
// lanes. No result depends on the size of the workgroup, so every kernel that includes this gets the same bits.
#include "kernel/glsl/activation.glsl"
#include "kernel/norm_prescale.h"

layout(constant_id = PROLOGUE_GLU_CONSTANT) const uint GLU = NO_GLU;
layout(constant_id = PROLOGUE_NORM_CONSTANT) const uint NORM_SPAN = 0;
layout(constant_id = PROLOGUE_KEPT_CONSTANT) const uint KEPT = 1; // quads; with a norm they cover the column

// A kernel without a norm may deal its threads to several columns.
#ifndef COLUMN_THREAD
#define COLUMN_THREADS THREADS
#define COLUMN_THREAD THREAD
#endif

// The kernel defines these. Past the column's end they may return anything.
vec4 load_values(uint first);
vec4 load_gates(uint first);

vec4 kept[KEPT > 0 ? KEPT : 1];
shared float run_squares[NORM_SPAN > 0 ? KEPT * THREADS / 4 : 1];

// The first element of a thread's quad.
uint kept_place(uint quad) {
    return 4 * (quad * COLUMN_THREADS + COLUMN_THREAD);
}

// Without the norm's factor, and zero past the end. Branches would keep a thread's loads from overlapping.
vec4 activation_quad(uint first, out float squares) {
    precise vec4 values = load_values(first);
    precise vec4 small = values * NORM_PRESCALE;
    precise float sum = fma(small.x, small.x, fma(small.y, small.y, fma(small.z, small.z, small.w * small.w)));
    squares = sum;
    if (NORM_SPAN > 0) {
        values *= load_f32x4(args.prologue.gain + first % max(NORM_SPAN, 1) * 4);
    }
    if (GLU != NO_GLU) {
        const vec4 gates = load_gates(first);
        [[unroll]] for (uint i = 0; i < 4; i++) {
            values[i] = gated_linear_unit(GLU, gates[i], values[i], args.prologue.alpha, args.prologue.limit);
        }
    }
    return mix(vec4(0), values, lessThan(first + uvec4(0, 1, 2, 3), uvec4(args.k)));
}

// Of the span that holds this element.
float norm_factor(uint element) {
    const uint RUNS = NORM_SPAN > 0 ? NORM_SPAN / 16 : 1;
    precise float sum = 0;
    if (NORM_SPAN <= PROLOGUE_SHORT_NORM) {
        const uint first_run = min(element, args.k - 1) / 16 / RUNS * RUNS;
        [[unroll]] for (uint run = 0; run < RUNS; run++) {
            sum += run_squares[first_run + run];
        }
    } else {
        [[unroll]] for (uint run = 0; run < RUNS; run += SUBGROUP_SIZE) {
            sum += run + LANE < RUNS ? run_squares[run + LANE] : 0;
        }
        [[unroll]] for (uint distance = 1; distance < SUBGROUP_SIZE; distance *= 2) {
            sum += subgroupShuffleXor(sum, distance);
        }
    }
    precise float mean = sum * (1.0 / 16 / RUNS);
    return inverse_rms(mean, args.prologue.epsilon);
}

// Fills `kept` with the elements from `start` on. The whole workgroup calls it.
void keep_activations(uint start) {
    float squares[KEPT > 0 ? KEPT : 1];
    [[unroll]] for (uint quad = 0; quad < KEPT; quad++) {
        kept[quad] = activation_quad(start + kept_place(quad), squares[quad]);
    }
    if (NORM_SPAN == 0) {
        return;
    }
    [[unroll]] for (uint quad = 0; quad < KEPT; quad++) {
        precise float pair = squares[quad] + subgroupShuffleXor(squares[quad], 1);
        precise float run = pair + subgroupShuffleXor(pair, 2);
        if (LANE % 4 == 0) {
            run_squares[kept_place(quad) / 16] = run;
        }
    }
    barrier();
    float factor;
    [[unroll]] for (uint quad = 0; quad < KEPT; quad++) {
        if (quad == 0 || NORM_SPAN <= PROLOGUE_SHORT_NORM) {
            factor = norm_factor(kept_place(quad));
        }
        precise vec4 scaled = kept[quad] * factor;
        kept[quad] = kept_place(quad) < args.k ? scaled : vec4(0);
    }
}

// The largest magnitude, as bits: compared that way a NaN wins, and so reaches the result.
uint peak_bits(vec4 values) {
    const uvec4 bits = floatBitsToUint(values) & 0x7fffffffu;
    return max(max(bits.x, bits.y), max(bits.z, bits.w));
}

// Four signed bytes. Every lane of a run calls it, and gets the run's scale and the sum of what its bytes stand for.
uint quantise_quad(vec4 values, out vec2 scale_and_sum) {
    uint bits = peak_bits(values);
    bits = max(bits, subgroupShuffleXor(bits, 1));
    bits = max(bits, subgroupShuffleXor(bits, 2));
    const float peak = uintBitsToFloat(bits);
    // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits, sooner than a conversion would.
    precise vec4 shifted = fma(values, vec4(peak > 1e-36 ? 127 / peak : 0), vec4(12582912));
    const uvec4 words = floatBitsToUint(shifted);
    int total = int(words.x + words.y + words.z + words.w - 4 * floatBitsToUint(12582912.0));
    total += subgroupShuffleXor(total, 1);
    total += subgroupShuffleXor(total, 2);
    precise float scale = peak * (1.0 / 127), sum = scale * total;
    scale_and_sum = vec2(scale, sum);
    return (words.x & 0xffu) | (words.y & 0xffu) << 8 | (words.z & 0xffu) << 16 | words.w << 24;
}

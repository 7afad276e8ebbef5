// Computes a column of the input as prologue.h describes, a vec4 at a time for each thread. A run is 16 elements,
// so four lanes. No result depends on the size of the workgroup, so every kernel that includes this gets the same
// bits. The kernel defines INPUT_K as the length of a column.
#include "kernel/norm_prescale.h"

#define CHAIN(name) prologue_##name
#define CHAIN_FIRST_CONSTANT PROLOGUE_CHAIN_CONSTANT
#define CHAIN_ARGUMENTS args.prologue
#include "kernel/glsl/chain.glsl"

layout(constant_id = PROLOGUE_GLU_CONSTANT) const uint GLU = NO_GLU;
layout(constant_id = PROLOGUE_NORMS_CONSTANT) const uint NORMS = 0;
layout(constant_id = PROLOGUE_SPAN_CONSTANT) const uint NORM_SPAN = 0;
layout(constant_id = PROLOGUE_GAIN_CONSTANT) const bool HAS_GAIN = false;
// The vec4s that a thread keeps. With a norm, the workgroup's cover the column.
layout(constant_id = PROLOGUE_KEPT_CONSTANT) const uint KEPT = 1;

// A kernel without a norm may deal its threads to several columns.
#ifndef COLUMN_THREAD
#define COLUMN_THREADS THREADS
#define COLUMN_THREAD THREAD
#endif

// The kernel defines these. Past the column's end they may return anything.
vec4 load_values(uint first);
vec4 load_gates(uint first);
uint input_column; // the kernel sets it, counting from the dispatch's first

vec4 kept[KEPT > 0 ? KEPT : 1];
float kept_squares[KEPT > 0 ? KEPT : 1];
shared float run_squares[PROLOGUE_SHARED_FLOATS(NORMS, KEPT * THREADS)];

// The first element of a thread's i-th vec4.
uint kept_place(uint i) {
    return 4 * (i * COLUMN_THREADS + COLUMN_THREAD);
}

float prescaled_squares(vec4 values) {
    precise vec4 small = values * NORM_PRESCALE;
    precise float sum = fma(small.x, small.x, fma(small.y, small.y, fma(small.z, small.z, small.w * small.w)));
    return sum;
}

// Branches would keep a thread's loads from overlapping, so elements past the end are computed and then zeroed.
vec4 zero_past_end(vec4 values, uint first) {
    return mix(vec4(0), values, lessThan(first + uvec4(0, 1, 2, 3), uvec4(INPUT_K)));
}

// Only the builds for a prologue with steps have their code. Even when the constants leave it dead, NVIDIA's compiler
// stops unrolling the whole kernel for it, which costs a GEMV about a microsecond.
vec4 run_steps(uint begin, uint end, vec4 values, uint first) {
#ifdef PROLOGUE_HAS_CHAIN
    return prologue_run(begin, end, values, ChainPlace(4, INPUT_K, input_column, min(first, INPUT_K - 4), NO_EXPERT));
#else
    return values;
#endif
}

// The head, the gain and the GLU. The outer norm's factor comes later, from `squares`.
vec4 before_factor(vec4 loaded, uint first, out float squares) {
    precise vec4 values = run_steps(0, prologue_head, loaded, first);
    squares = prescaled_squares(values);
    if (HAS_GAIN) {
        values *= load_f32x4(args.prologue.gain + first % max(NORM_SPAN, 1) * 4);
    }
    if (GLU != NO_GLU) {
        const vec4 gates = load_gates(first);
        [[unroll]] for (uint i = 0; i < 4; i++) {
            values[i] = gated_linear_unit(GLU, gates[i], values[i], args.prologue.alpha, args.prologue.limit);
        }
    }
    return zero_past_end(values, first);
}

vec4 after_factor(vec4 values, uint first) {
    return prologue_head == prologue_length
               ? values
               : zero_past_end(run_steps(prologue_head, prologue_length, values, first), first);
}

// Four elements of the input of a prologue without a norm.
vec4 compute_input(uint first) {
    float squares;
    return after_factor(before_factor(load_values(first), first, squares), first);
}

// The factor of the span that holds this element. The column's sums of squares start at `base`.
float norm_factor(uint base, uint element, float epsilon) {
    const uint RUNS = NORM_SPAN > 0 ? NORM_SPAN / 16 : 1;
    precise float sum = 0;
    if (NORM_SPAN <= PROLOGUE_SHORT_NORM) {
        const uint first_run = base + min(element, INPUT_K - 1) / 16 / RUNS * RUNS;
        [[unroll]] for (uint run = 0; run < RUNS; run++) {
            sum += run_squares[first_run + run];
        }
    } else {
        [[unroll]] for (uint run = 0; run < RUNS; run += SUBGROUP_SIZE) {
            sum += run + LANE < RUNS ? run_squares[base + run + LANE] : 0;
        }
        [[unroll]] for (uint distance = 1; distance < SUBGROUP_SIZE; distance *= 2) {
            sum += subgroupShuffleXor(sum, distance);
        }
    }
    precise float mean = sum * (1.0 / 16 / RUNS);
    return inverse_rms(mean, epsilon);
}

// Multiplies `kept` by the factors that `kept_squares` give. Each norm has shared memory of its own, which saves
// a barrier between the two.
void normalise_kept(uint norm, float epsilon) {
    const uint base = norm * (KEPT * THREADS / 4);
    [[unroll]] for (uint i = 0; i < KEPT; i++) {
        precise float pair = kept_squares[i] + subgroupShuffleXor(kept_squares[i], 1);
        precise float run = pair + subgroupShuffleXor(pair, 2);
        if (LANE % 4 == 0) {
            run_squares[base + kept_place(i) / 16] = run;
        }
    }
    barrier();
    float factor;
    [[unroll]] for (uint i = 0; i < KEPT; i++) {
        if (i == 0 || NORM_SPAN <= PROLOGUE_SHORT_NORM) {
            factor = norm_factor(base, kept_place(i), epsilon);
        }
        precise vec4 scaled = kept[i] * factor;
        kept[i] = kept_place(i) < INPUT_K ? scaled : vec4(0);
    }
}

// Fills `kept` with the input's elements from `start` on. The whole workgroup calls it.
void keep_input(uint start) {
    if (NORMS == 2) {
        [[unroll]] for (uint i = 0; i < KEPT; i++) {
            kept[i] = load_values(kept_place(i));
            kept_squares[i] = prescaled_squares(kept[i]);
        }
        normalise_kept(1, args.prologue.inner_epsilon);
    }
    [[unroll]] for (uint i = 0; i < KEPT; i++) {
        const uint first = start + kept_place(i);
        kept[i] = before_factor(NORMS == 2 ? kept[i] : load_values(first), first, kept_squares[i]);
    }
    if (NORMS > 0) {
        normalise_kept(0, args.prologue.epsilon);
    }
    [[unroll]] for (uint i = 0; i < KEPT; i++) {
        kept[i] = after_factor(kept[i], start + kept_place(i));
    }
}

// The largest magnitude, as bits: compared that way a NaN wins, and so reaches the result.
uint peak_bits(vec4 values) {
    const uvec4 bits = floatBitsToUint(values) & 0x7fffffffu;
    return max(max(bits.x, bits.y), max(bits.z, bits.w));
}

// Four signed bytes. Every lane of a run calls it, and gets the run's scale and the sum of what its bytes stand for.
// The scale is for the largest of the lanes' `bits`, which are at least their peak_bits.
uint quantise_vec4(vec4 values, uint bits, out vec2 scale_and_sum) {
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

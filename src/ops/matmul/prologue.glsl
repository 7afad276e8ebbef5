// Computes columns of the input as prologue.h describes, in vec4s. A run is 16 elements, and four neighbouring lanes
// share one. No result depends on the size of the workgroup, so every kernel that includes this gets the same bits.
// The kernel defines INPUT_K as the length of a column.
#include "kernel/norm_prescale.h"

#define CHAIN(name) prologue_##name
#define CHAIN_FIRST_CONSTANT PROLOGUE_CHAIN_CONSTANT
#define CHAIN_ARGUMENTS args.prologue
#include "kernel/glsl/chain.glsl"

layout(constant_id = PROLOGUE_GLU_CONSTANT) const uint GLU = NO_GLU;
layout(constant_id = PROLOGUE_NORMS_CONSTANT) const uint NORMS = 0;
layout(constant_id = PROLOGUE_CENTRES_CONSTANT) const bool CENTRES = false;
layout(constant_id = PROLOGUE_SPAN_CONSTANT) const uint NORM_SPAN = 0;
layout(constant_id = PROLOGUE_GAIN_CONSTANT) const bool HAS_GAIN = false;
// The vec4s that a thread keeps. With a norm, the workgroup's cover its columns.
layout(constant_id = PROLOGUE_KEPT_CONSTANT) const uint KEPT = 1;

// A kernel whose workgroups compute several columns, of COLUMN_RUNS runs each, defines these two.
#ifndef COLUMNS
#define COLUMNS 1
#define COLUMN_RUNS (KEPT * THREADS / 4)
#endif
// A kernel that knows that every thread's vec4s lie inside the columns says so, which saves the checks.
#ifndef FILLS_THREADS
#define FILLS_THREADS false
#endif
const uint ALL_VEC4S = 4 * COLUMNS * COLUMN_RUNS;

// The kernel defines these. `column` counts within the workgroup. Past a column's end they may return anything.
vec4 load_values(uint column, uint first);
vec4 load_gates(uint column, uint first);
uint input_column(uint column); // counting from the dispatch's first

vec4 kept[KEPT > 0 ? KEPT : 1];
float kept_terms[KEPT > 0 ? KEPT : 1]; // of a norm's sum
shared float run_sums[NORMS > 0 ? NORMS * COLUMNS * COLUMN_RUNS : 1];

bool is_inside(uint first) {
    return FILLS_THREADS || first < INPUT_K;
}

// A vec4 past the end repeats the last one.
uint readable(uint first) {
    return FILLS_THREADS ? first : min(first, INPUT_K - 4);
}

// Of a thread's i-th vec4: its run among all the workgroup's, its column, and its first element there.
uint kept_run(uint i) {
    return (i * THREADS + THREAD) / 4;
}

uint kept_column(uint i) {
    return COLUMNS > 1 ? min(kept_run(i) / COLUMN_RUNS, COLUMNS - 1) : 0;
}

uint kept_place(uint i) {
    return 4 * (i * THREADS + THREAD) - 16 * COLUMN_RUNS * kept_column(i);
}

bool keeps_run(uint i) {
    return ALL_VEC4S >= (i + 1) * THREADS || i * THREADS + THREAD < ALL_VEC4S;
}

// A subgroup that has no run only passes the barriers.
bool subgroup_has_runs() {
    return ALL_VEC4S >= THREADS || SUBGROUP * SUBGROUP_SIZE < ALL_VEC4S;
}

float prescaled_squares(vec4 values) {
    precise vec4 small = values * NORM_PRESCALE;
    precise float sum = fma(small.x, small.x, fma(small.y, small.y, fma(small.z, small.z, small.w * small.w)));
    return sum;
}

// Branches would keep a thread's loads from overlapping, so elements past the end are computed and then zeroed.
vec4 zero_past_end(vec4 values, uint first) {
    return FILLS_THREADS ? values : mix(vec4(0), values, lessThan(first + uvec4(0, 1, 2, 3), uvec4(INPUT_K)));
}

vec4 run_steps(uint begin, uint end, vec4 values, uint column, uint first) {
    return prologue_run(begin, end, values,
                        ChainPlace(4, INPUT_K, input_column(column), readable(first), NO_EXPERT));
}

// The head, the gain and the GLU. The outer norm's factor comes later, from `squares`.
vec4 before_factor(vec4 loaded, uint column, uint first, out float squares) {
    precise vec4 values = run_steps(0, prologue_head, loaded, column, first);
    squares = prescaled_squares(values);
    if (HAS_GAIN) {
        values *= load_f32x4(args.prologue.gain + first % max(NORM_SPAN, 1) * 4);
    }
    if (GLU != NO_GLU) {
        const vec4 gates = load_gates(column, first);
        [[unroll]] for (uint i = 0; i < 4; i++) {
            values[i] = gated_linear_unit(GLU, gates[i], values[i], args.prologue.alpha, args.prologue.limit);
        }
    }
    return zero_past_end(values, first);
}

vec4 after_factor(vec4 values, uint column, uint first) {
    return prologue_head == prologue_length
               ? values
               : zero_past_end(run_steps(prologue_head, prologue_length, values, column, first), first);
}

// Four elements of the input of a prologue without a norm.
vec4 compute_input(uint first) {
    float squares;
    return after_factor(before_factor(load_values(0, first), 0, first, squares), 0, first);
}

// The mean over the span that holds this element. The sums of the column's runs start at `base`.
float span_mean(uint base, uint element) {
    const uint RUNS = NORM_SPAN > 0 ? NORM_SPAN / 16 : 1;
    precise float sum = 0;
    if (NORM_SPAN <= PROLOGUE_SHORT_NORM) {
        const uint first_run = base + min(element, INPUT_K - 1) / 16 / RUNS * RUNS;
        [[unroll]] for (uint run = 0; run < RUNS; run++) {
            sum += run_sums[first_run + run];
        }
    } else {
        [[unroll]] for (uint run = 0; run < RUNS; run += SUBGROUP_SIZE) {
            sum += run + SUBGROUP_SIZE <= RUNS || run + LANE < RUNS ? run_sums[base + run + LANE] : 0;
        }
        [[unroll]] for (uint distance = 1; distance < SUBGROUP_SIZE; distance *= 2) {
            sum += subgroupShuffleXor(sum, distance);
        }
    }
    precise float mean = sum * (1.0 / 16 / RUNS);
    return mean;
}

float sum_of_run(float part) {
    precise float pair = part + subgroupShuffleXor(part, 2), run = pair + subgroupShuffleXor(pair, 1);
    return run;
}

// Multiplies `kept` by the factors that `kept_terms` give, or subtracts their mean. Each norm has shared memory of its
// own, which saves a barrier between the two.
void normalise_kept(uint norm, float epsilon) {
    const bool subtracts = CENTRES && norm == 1;
    const uint base = norm * (COLUMNS * COLUMN_RUNS);
    if (subgroup_has_runs()) {
        [[unroll]] for (uint i = 0; i < KEPT; i++) {
            const float sum = sum_of_run(kept_terms[i]);
            if (LANE % 4 == 0 && keeps_run(i)) {
                run_sums[base + kept_run(i)] = sum;
            }
        }
    }
    barrier();
    if (subgroup_has_runs()) {
        float mean, factor;
        [[unroll]] for (uint i = 0; i < KEPT; i++) {
            if (i == 0 || COLUMNS > 1 || NORM_SPAN <= PROLOGUE_SHORT_NORM) {
                mean = span_mean(base + kept_column(i) * COLUMN_RUNS, kept_place(i));
                factor = inverse_rms(mean, epsilon);
            }
            precise vec4 scaled = subtracts ? kept[i] - mean : kept[i] * factor;
            kept[i] = is_inside(kept_place(i)) ? scaled : vec4(0);
        }
    }
}

// Fills `kept` with the input's elements from `start` on. The whole workgroup calls it.
void keep_input(uint start) {
    if (NORMS == 2) {
        if (subgroup_has_runs()) {
            [[unroll]] for (uint i = 0; i < KEPT; i++) {
                kept[i] = load_values(kept_column(i), kept_place(i));
                precise const float sum = (kept[i].x + kept[i].y) + (kept[i].z + kept[i].w);
                kept_terms[i] = CENTRES ? sum : prescaled_squares(kept[i]);
            }
        }
        normalise_kept(1, args.prologue.inner_epsilon);
    }
    if (subgroup_has_runs()) {
        [[unroll]] for (uint i = 0; i < KEPT; i++) {
            const uint column = kept_column(i), first = start + kept_place(i);
            kept[i] = before_factor(NORMS == 2 ? kept[i] : load_values(column, first), column, first, kept_terms[i]);
        }
    }
    if (NORMS > 0) {
        normalise_kept(0, args.prologue.epsilon);
    }
    if (subgroup_has_runs()) {
        [[unroll]] for (uint i = 0; i < KEPT; i++) {
            kept[i] = after_factor(kept[i], kept_column(i), start + kept_place(i));
        }
    }
}

// The largest magnitude, as bits: compared that way a NaN wins, and so reaches the result.
uint peak_bits(vec4 values) {
    const uvec4 bits = floatBitsToUint(values) & 0x7fffffffu;
    return max(max(bits.x, bits.y), max(bits.z, bits.w));
}

// The peak_bits of a whole run, from those of each of its lanes.
float peak_of_run(uint bits) {
    bits = max(bits, subgroupShuffleXor(bits, 1));
    return uintBitsToFloat(max(bits, subgroupShuffleXor(bits, 2)));
}

// Four signed bytes, which are also added to `total`.
uint quantise_vec4(vec4 values, float peak, inout int total) {
    // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits, sooner than a conversion would.
    precise vec4 shifted = fma(values, vec4(peak > 1e-36 ? 127 / peak : 0), vec4(12582912));
    const uvec4 words = floatBitsToUint(shifted);
    total += int(words.x + words.y + words.z + words.w - 4 * floatBitsToUint(12582912.0));
    return (words.x & 0xffu) | (words.y & 0xffu) << 8 | (words.z & 0xffu) << 16 | words.w << 24;
}

// A run's scale, and the sum of what its bytes stand for. Every lane of the run calls it, with its own `total`.
vec2 scale_and_sum_of_run(float peak, int total) {
    total += subgroupShuffleXor(total, 1);
    total += subgroupShuffleXor(total, 2);
    precise float scale = peak * (1.0 / 127), sum = scale * total;
    return vec2(scale, sum);
}

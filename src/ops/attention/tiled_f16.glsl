// The tiled kernel's keys, weights and values as f16 pairs. Weights times values are summed in packed f16 over a run of
// at most 16 cells, and the runs in f32.
//
// A weight is exp2(score - block_max + WEIGHT_SHIFT), and the row's factor brings a run's sum to the running max. So
// the sum cannot overflow while values are under LARGE, and loses nothing that matters to f16's subnormals while one
// of each eight is at least TINY. A band with any other values is summed in f32.

#include "ops/attention/cache_f16x8.glsl"

#define Vec8 uvec4

const uint RUN = BAND < 16 ? BAND : 16;
const float WEIGHT_SHIFT = 2;
const uint TINY = 0x1000u, LARGE = 0x6000u; // 2^-11 and 2^9
const uint NO_WEIGHT = 0x8000u;             // of a masked cell: minus zero

shared float factors[ROWS];

Vec8 load_from_cache(uint type, u64 row, uint vec) {
    return vec8_as_f16(type, fetch_vec8(type, row, vec, 0), vec);
}

void stage(uint at, uint plane, Vec8 values) {
    area[at] = values;
}

mat2x4 staged(uint at, uint plane) {
    const uvec4 pairs = area[at];
    return mat2x4(unpackFloat2x16(pairs.x), unpackFloat2x16(pairs.y), unpackFloat2x16(pairs.z), unpackFloat2x16(pairs.w));
}

bool is_unusual(Vec8 values) {
    const uvec4 four = max(values & 0x7fffu, values >> 16 & 0x7fffu);
    const uint largest = max(max(four.x, four.y), max(four.z, four.w));
    return largest != 0 && (largest < TINY || largest >= LARGE);
}

// Returns their sum, relative to the running max. It is of the rounded weights, so that a row's still add up to one.
float stage_weights(uint row, mat2x4 scores, uvec4 mask, float block_max, float running_max) {
    precise const mat2x4 exponents = (scores - block_max) + WEIGHT_SHIFT;
    precise const float factor = exp2((block_max - running_max) - WEIGHT_SHIFT);
    const uvec4 weights = pack_f16x8(mat2x4(exp2(exponents[0]), exp2(exponents[1])));
    area[row * WEIGHT_STRIDE + LANE % 8] = weights | masked_signs(mask);
    if (LANE % 8 == 0) {
        factors[row] = factor;
    }
    return sum_of(unpack_f16x8(weights)) * factor;
}

// False if the cell is masked.
bool find_weight(uint row, uint cell, out float weight) {
    const uint bits = area[row * WEIGHT_STRIDE + cell / 8][cell / 2 % 4] >> (cell % 2 * 16) & 0xffffu;
    weight = unpackHalf2x16(bits).x * factors[row];
    return bits != NO_WEIGHT;
}

f16vec2 run_sums[SUM_ROWS * 4];

void add_eight_cells(uint first, uint cell) {
    FOR(half_of_them, 2) {
        uvec2 weights[SUM_ROWS];
        FOR(i, SUM_ROWS) {
            const uint at = SUM_ROW(i) * WEIGHT_STRIDE + (first + cell) / 8;
            weights[i] = half_of_them == 0 ? area[at].xy : area[at].zw;
        }
        FOR(step, 4) {
            const uvec4 values = area[value_index(cell + half_of_them * 4 + step)];
            FOR(i, SUM_ROWS) FOR(pair, 4) {
                const f16vec2 weight = f16vec2(unpackFloat2x16(weights[i][step / 2])[step % 2]);
                precise const f16vec2 sum = fma(weight, unpackFloat2x16(values[pair]), run_sums[i * 4 + pair]);
                run_sums[i * 4 + pair] = sum;
            }
        }
    }
}

void add_band(uint first) {
    [[dont_unroll]] for (uint run = 0; run < BAND; run += RUN) {
        FOR(i, run_sums.length()) {
            run_sums[i] = f16vec2(0);
        }
        [[dont_unroll]] for (uint cell = run; cell < run + RUN; cell += 8) {
            add_eight_cells(first, cell);
        }
        FOR(i, SUM_ROWS) FOR(plane, 2) {
            const vec4 run_sum = vec4(run_sums[i * 4 + 2 * plane], run_sums[i * 4 + 2 * plane + 1]);
            precise const vec4 sum = fma(run_sum, vec4(factors[SUM_ROW(i)]), weighted[i][plane]);
            weighted[i][plane] = sum;
        }
    }
}

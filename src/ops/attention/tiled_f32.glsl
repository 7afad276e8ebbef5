// The tiled kernel's keys, weights and values as f32. A vec8 in `area` is two vec4s, a plane apart.

#define Vec8 mat2x4

const uint NO_WEIGHT = 0x80000000u; // of a masked cell: minus zero

Vec8 load_from_cache(uint type, u64 row, uint vec) {
    return load_aligned_vec8(type, row, vec);
}

void stage(uint at, uint plane, Vec8 values) {
    area[at] = floatBitsToUint(values[0]);
    area[at + plane] = floatBitsToUint(values[1]);
}

mat2x4 staged(uint at, uint plane) {
    return mat2x4(uintBitsToFloat(area[at]), uintBitsToFloat(area[at + plane]));
}

// Whether one is not finite.
bool is_unusual(Vec8 values) {
    const uvec4 four = max(floatBitsToUint(values[0]) << 1, floatBitsToUint(values[1]) << 1);
    return max(max(four.x, four.y), max(four.z, four.w)) >= 0xff000000u;
}

// Returns their sum.
float stage_weights(uint row, mat2x4 scores, uvec4 mask, float block_max, float running_max) {
    const mat2x4 weights = mat2x4(exp2(scores[0] - running_max), exp2(scores[1] - running_max));
    const uvec4 signs = masked_signs(mask);
    FOR(plane, 2) {
        const uvec4 plane_signs = (plane == 0 ? signs.xxyy : signs.zzww) << uvec4(16, 0, 16, 0) & NO_WEIGHT;
        area[row * WEIGHT_STRIDE + plane * 8 + LANE % 8] = floatBitsToUint(weights[plane]) | plane_signs;
    }
    return sum_of(weights);
}

uint weight_index(uint row, uint cell) {
    return row * WEIGHT_STRIDE + cell / 4 % 2 * 8 + cell / 8;
}

// False if the cell is masked.
bool find_weight(uint row, uint cell, out float weight) {
    const uint bits = area[weight_index(row, cell)][cell % 4];
    weight = uintBitsToFloat(bits);
    return bits != NO_WEIGHT;
}

void add_band(uint first) {
    ROLLED_FOR(pair, BAND / 2) {
        const uint cell = 2 * pair, word = pair % 2 * 2;
        vec2 weights[SUM_ROWS];
        FOR(i, SUM_ROWS) {
            const uint at = weight_index(SUM_ROW(i), first + cell);
            weights[i] = uintBitsToFloat(uvec2(area[at][word], area[at][word + 1]));
        }
        FOR(step, 2) {
            const mat2x4 values = staged(value_index(cell + step), VALUE_LANES);
            FOR(i, SUM_ROWS) {
                const vec4 weight = vec4(weights[i][step]);
                precise const mat2x4 sum = mat2x4(fma(weight, values[0], weighted[i][0]), fma(weight, values[1], weighted[i][1]));
                weighted[i] = sum;
            }
        }
    }
}

// The rows of both matrix kernels: their queries and weights, which are left-hand tiles in shared memory, and their
// online softmax. Rows of shared memory are an odd number of f16x8s apart, which spreads a tile over all banks.

const uint KEY_PIECES = ATTENTION_KEY_PIECES(KEY_WIDTH);
const uint QUERY_STRIDE = ATTENTION_QUERY_STRIDE(KEY_PIECES), WEIGHT_STRIDE = ATTENTION_WEIGHT_STRIDE;

// A weight is exp2(score - running_max + WEIGHT_SHIFT), which keeps small ones out of f16's subnormals. A row's running
// max moves only when a score passes it by MAX_SLACK, so sums are seldom rescaled. Together they stay under 2^16.
const float WEIGHT_SHIFT = 7, MAX_SLACK = 8;

shared uvec4 queries[ROWS * QUERY_STRIDE];
shared uvec4 weights[ROWS * WEIGHT_STRIDE];
shared float rescales[ROWS], multipliers[ROWS];

struct Row {
    uint token;
    float scale, mask_factor;
    float running_max, sum; // the sum covers this thread's cells
    uvec4 mask;
} rows[PASSES];

// This thread's eight of a piece's 64 columns; zeros past the width.
mat2x4 load_query_vec8(u64 row, uint piece) {
    const u64 address = row + LANE % 8 * 32 + piece * 256;
    mat2x4 values = mat2x4(0);
    if (KEY_WIDTH % 64 == 0 || piece * 64 + LANE % 8 * 8 < KEY_WIDTH) {
        values = mat2x4(load_f32x4(address), load_f32x4(address + 16));
    }
    return values;
}

float largest_magnitude(mat2x4 values) {
    return largest_of(mat2x4(abs(values[0]), abs(values[1])));
}

// Each row is scaled by the power of two that brings its largest value to [2^14, 2^15).
uint query_exponent(float largest_of_thread) {
    return max(floatBitsToUint(max_over_row(largest_of_thread)) >> 23, 15) - 14;
}

void stage_query_vec8(uint row, uint piece, mat2x4 values, uint exponent) {
    queries[row * QUERY_STRIDE + piece * 8 + LANE % 8] = pack_f16x8(values * uintBitsToFloat((254 - exponent) << 23));
}

Row start_row(uint row, uint exponent) {
    precise const float scale = uintBitsToFloat(exponent << 23) * product_scale();
    return Row(token_of(row), scale, mask_factor(row), LOWEST_MAX, 0, uvec4(0));
}

// Leaves a row's weights and its rescale in shared memory.
void weigh_row(uint row, mat2x4 products, inout Row state) {
    const mat2x4 scores = scores_of(products, state.scale, state.mask, state.mask_factor);
    const float largest = max_over_row(largest_of(scores));
    const float running_max = largest - state.running_max > MAX_SLACK ? largest : state.running_max, rescale = exp2(state.running_max - running_max);
    precise const mat2x4 exponents = (scores - running_max) + WEIGHT_SHIFT;
    const uvec4 packed_weights = pack_f16x8(mat2x4(exp2(exponents[0]), exp2(exponents[1])));
    weights[row * WEIGHT_STRIDE + LANE % 8] = packed_weights;
    if (LANE % 8 == 0) {
        rescales[row] = rescale;
    }
    // The sum is of the rounded weights, so that a row's weights still add up to one.
    precise const float sum = fma(state.sum, rescale, sum_of(unpack_f16x8(packed_weights)));
    state.running_max = running_max;
    state.sum = sum;
}

bool any_max_moved() {
    bool moved = false;
    FOR(i, (ROWS + SUBGROUP_SIZE - 1) / SUBGROUP_SIZE) {
        moved = moved || rescales[min(i * SUBGROUP_SIZE + LANE, ROWS - 1)] != 1;
    }
    return subgroupAny(moved);
}

void finish_rows() {
    FOR(pass, PASSES) {
        const float sum = sum_over_row(rows[pass].sum);
        if (LANE % 8 == 0) {
            const float unshift = exp2(-WEIGHT_SHIFT);
            multipliers[PASS_ROW(pass)] = finish_row(PASS_ROW(pass), rows[pass].running_max, sum * unshift) * unshift;
        }
    }
}

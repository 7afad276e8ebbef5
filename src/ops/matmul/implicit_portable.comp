#version 460
// Implicit GEMM in f32 on any device. A thread has all the block's columns for its rows, and loads their pixels
// straight into registers.
#include "ops/matmul/implicit.glsl"

const uint THREAD_ROWS = BLOCK_ROWS / THREADS, VEC4S = BLOCK_COLUMNS / 4;
// So many loads of a row are in flight together.
const uint QUARTERS_AT_ONCE = THREAD_ROWS == 1 ? 2 : 1;

shared vec4 filters[STEP][VEC4S];

vec4 sums[THREAD_ROWS][VEC4S];

void stage_filters(uint step) {
    FOR(turn, STEP * BLOCK_COLUMNS / THREADS) {
        const uint i = turn * THREADS + THREAD, element = step * STEP + i % STEP, column = i / STEP;
        const float value = load_element(FILTER_TYPE, filter_of(FIRST_COLUMN + column) + u64(min(element, K - 1)) * args.element_stride);
        filters[i % STEP][column / 4][column % 4] = element < K ? value : 0;
    }
}

void multiply_quarter(Patch rows[THREAD_ROWS], uint step, uint quarter) {
    vec4 pixels[THREAD_ROWS];
    FOR(row, THREAD_ROWS) { pixels[row] = decode_vec4(IMAGE_TYPE, load_taps(rows[row], step, quarter)); }
    FOR(i, 4) FOR(vec, VEC4S) {
        const vec4 weights = filters[4 * quarter + i][vec];
        FOR(row, THREAD_ROWS) { sums[row][vec] = fma(vec4(pixels[row][i]), weights, sums[row][vec]); }
    }
}

// The epilogue may be large, so it is compiled for one vec4 of each row.
void store_row(uint row) {
    const uint index = FIRST_ROW + row * THREADS + THREAD;
    const uvec2 place = locate_row(index);
    [[dont_unroll]] for (uint first = 0; first < min(BLOCK_COLUMNS, args.columns - FIRST_COLUMN); first += 4) {
        vec4 values = sums[row][0];
        FOR(vec, VEC4S) { values = first == 4 * vec ? sums[row][vec] : values; }
        FOR(i, 4) {
            if (index < args.rows && FIRST_COLUMN + first + i < args.columns) {
                store_sum(place, FIRST_COLUMN + first + i, values[i]);
            }
        }
    }
}

void main() {
    Patch rows[THREAD_ROWS];
    FOR(row, THREAD_ROWS) {
        rows[row] = patch_of(FIRST_ROW + row * THREADS + THREAD);
        FOR(vec, VEC4S) { sums[row][vec] = vec4(0); }
    }
    for (uint step = 0; step * STEP < K; step++) {
        list_taps(step);
        stage_filters(step);
        barrier();
        [[dont_unroll]] for (uint quarter = 0; 4 * quarter < min(STEP, K - step * STEP); quarter += QUARTERS_AT_ONCE) {
            FOR(i, QUARTERS_AT_ONCE) { multiply_quarter(rows, step, quarter + i); }
        }
        barrier();
    }
    store_row(0);
    if (THREAD_ROWS > 1) {
        store_row(1 % THREAD_ROWS);
    }
}

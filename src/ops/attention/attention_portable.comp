#version 460
// Attention in f32. For the scores, a thread takes one cell of a block. For the weighted sum, it takes eight
// columns of a share of the block's cells.

#include "ops/attention/arguments.h"
#define ARGUMENTS attention_arguments
#define UNROLL
#include "kernel/glsl/kernel.glsl"

#include "ops/attention/cache_vec8.glsl"
#include "ops/attention/tile.glsl"

layout(constant_id = ATTENTION_ALIGNED_CONSTANT) const bool ALIGNED = false; // rows of floats are whole vec8s, aligned to 16 bytes

#define FOR_ROWS(row) [[unroll]] for (uint row = 0; row < ROWS; row++)

const uint BLOCK = THREADS;

// Stands for the weight of a masked cell, since a weight of 0 would not stop a NaN or an infinity.
const float NO_WEIGHT = -1;

shared vec4 queries[ATTENTION_QUERY_FLOATS / 4]; // [vec4][row]
shared float weights[BLOCK * ROWS];              // [cell][row]
shared float subgroup_results[SUBGROUPS * ROWS];

float running_maxima[ROWS], sums[ROWS]; // the sums cover this thread's cells
mat2x4 weighted[ROWS];
bool masked[ROWS]; // this thread's cell of the current block

// Zero past `width`.
vec4 load_vec4(uint type, u64 row, uint column, uint width) {
    vec4 values = vec4(0);
    for (uint i = 0; i < 4 && column + i < width; i++) {
        values[i] = load_element(type, row + (column + i) * element_bytes(type));
    }
    return values;
}

mat2x4 load_vec8(uint type, u64 row, uint vec, uint width) {
    if (is_quantised(type) || ALIGNED) {
        return load_aligned_vec8(type, row, vec);
    }
    return mat2x4(load_vec4(type, row, vec * 8, width), load_vec4(type, row, vec * 8 + 4, width));
}

void load_queries() {
    for (uint i = THREAD; i < divide_up(args.key_width, 8) * 2 * ROWS; i += THREADS) {
        queries[i] = load_vec4(ELEMENT_F32, query_address(i % ROWS), i / ROWS * 4, args.key_width);
    }
}

void find_scores(uint cell, out float scores[ROWS]) {
    precise vec4 products[ROWS];
    FOR_ROWS(row) {
        products[row] = vec4(0);
    }
    const u64 key = key_address(cell);
    const uint vec8s = is_live(cell) ? divide_up(args.key_width, 8) : 0;
    for (uint vec = 0; vec < vec8s; vec++) {
        const mat2x4 keys = load_vec8(KEY_TYPE, key, vec, args.key_width);
        FOR_ROWS(row) {
            products[row] = fma(keys[0], queries[2 * vec * ROWS + row], products[row]);
            products[row] = fma(keys[1], queries[(2 * vec + 1) * ROWS + row], products[row]);
        }
    }
    FOR_ROWS(row) {
        precise float product = (products[row].x + products[row].y) + (products[row].z + products[row].w);
        const float mask = unpackHalf2x16(load_mask(token_of(row), cell)).x;
        masked[row] = is_masked(mask);
        scores[row] = capped_score_of(product, mask, mask_factor(row));
    }
}

void share_subgroup_result(uint row, float value) {
    if (LANE == 0) {
        subgroup_results[SUBGROUP * ROWS + row] = value;
    }
}

void find_weights(float scores[ROWS]) {
    FOR_ROWS(row) {
        share_subgroup_result(row, subgroupMax(scores[row]));
    }
    barrier();
    float old_maxima[ROWS];
    FOR_ROWS(row) {
        old_maxima[row] = running_maxima[row];
    }
    for (uint subgroup = 0; subgroup < SUBGROUPS; subgroup++) {
        FOR_ROWS(row) {
            running_maxima[row] = max(running_maxima[row], subgroup_results[subgroup * ROWS + row]);
        }
    }
    FOR_ROWS(row) {
        const float factor = exp2(old_maxima[row] - running_maxima[row]), weight = exp2(scores[row] - running_maxima[row]);
        precise const float sum = fma(sums[row], factor, weight);
        sums[row] = sum;
        weighted[row] *= factor;
        weights[THREAD * ROWS + row] = masked[row] ? NO_WEIGHT : weight;
    }
    barrier();
}

void add_cell(uint cell, mat2x4 values) {
    float cell_weights[ROWS];
    FOR_ROWS(row) {
        cell_weights[row] = weights[cell * ROWS + row];
    }
    FOR_ROWS(row) {
        if (floatBitsToUint(cell_weights[row]) != floatBitsToUint(NO_WEIGHT)) {
            const vec4 weight = vec4(cell_weights[row]);
            precise const mat2x4 sum = mat2x4(fma(weight, values[0], weighted[row][0]), fma(weight, values[1], weighted[row][1]));
            weighted[row] = sum;
        }
    }
}

void add_values(uint block, uint vec, uint share, uint shares) {
    for (uint cell = share; cell < BLOCK; cell += shares) {
        if (is_live(block + cell)) {
            add_cell(cell, load_vec8(VALUE_TYPE, value_address(block + cell), vec, args.value_width));
        }
    }
}

// Adds up what the threads hold, a row at a time. The queries' memory is free by now.
void store_rows(uint vec8s, uint shares) {
    FOR_ROWS(row) {
        share_subgroup_result(row, subgroupAdd(sums[row]));
    }
    for (uint row = 0; row < tile.rows; row++) {
        float running_max = 0;
        FOR_ROWS(held) {
            if (held == row) {
                queries[2 * THREAD] = weighted[held][0];
                queries[2 * THREAD + 1] = weighted[held][1];
                running_max = running_maxima[held];
            }
        }
        barrier();
        if (THREAD == 0) {
            precise float sum = 0;
            for (uint subgroup = 0; subgroup < SUBGROUPS; subgroup++) {
                sum += subgroup_results[subgroup * ROWS + row];
            }
            weights[row] = finish_row(row, running_max, sum);
        }
        precise vec4 total = vec4(0);
        for (uint share = 0; share < shares && THREAD < 2 * vec8s; share++) {
            total += queries[2 * share * vec8s + THREAD];
        }
        barrier();
        store_columns(target_address(row), THREAD * 4, total * weights[row]);
    }
}

void main() {
    find_tile(GROUP.x);
    load_queries();
    find_live_cells(BLOCK);
    FOR_ROWS(row) {
        running_maxima[row] = LOWEST_MAX;
        sums[row] = 0;
        weighted[row] = mat2x4(0);
    }
    barrier();

    const uint vec8s = divide_up(args.value_width, 8), shares = THREADS / vec8s;
    for (uint block = next_live_block(0, BLOCK); block < tile.cells; block = next_live_block(block + BLOCK, BLOCK)) {
        float scores[ROWS];
        find_scores(block + THREAD, scores);
        find_weights(scores);
        if (THREAD < vec8s * shares) {
            add_values(block, THREAD % vec8s, THREAD / vec8s, shares);
        }
    }
    store_rows(vec8s, shares);
}

#version 460
// Attention in f32. For the scores, a thread takes one cell of a block. For the weighted sum, it takes eight
// columns of a share of the block's cells.

#include "ops/attention/attention.h"
#define ARGUMENTS attention_arguments
#include "kernel/glsl/kernel.glsl"

#define UNROLL
#include "ops/attention/octet.glsl"
#include "ops/attention/tile.glsl"
#include "kernel/glsl/element.glsl"

layout(constant_id = 8) const bool ALIGNED = false; // rows of floats are whole octets, aligned to 16 bytes

#define FOR_ROWS(row) [[unroll]] for (uint row = 0; row < ROWS; row++)

const uint BLOCK = THREADS;

// Stands for the weight of a masked cell, since a weight of 0 would not stop a NaN or an infinity.
const float NO_WEIGHT = -1;

shared vec4 queries[ATTENTION_QUERY_FLOATS / 4]; // [quad][row]
shared float weights[BLOCK * ROWS];              // [cell][row]
shared float subgroup_results[SUBGROUPS * ROWS];

float tops[ROWS], sums[ROWS]; // the sums cover this thread's cells
mat2x4 weighted[ROWS];
bool masked[ROWS]; // this thread's cell of the current block

// Zero past `width`.
vec4 load_quad(uint type, u64 row, uint column, uint width) {
    vec4 values = vec4(0);
    for (uint i = 0; i < 4 && column + i < width; i++) {
        values[i] = load_element(type, row + (column + i) * element_bytes(type));
    }
    return values;
}

mat2x4 load_octet(uint type, u64 row, uint octet, uint width) {
    if (is_quantised(type)) {
        return octet_values(type, fetch_octet(type, row, octet, 0), octet);
    }
    if (!ALIGNED) {
        return mat2x4(load_quad(type, row, octet * 8, width), load_quad(type, row, octet * 8 + 4, width));
    }
    const u64 address = row + octet * 8 * element_bytes(type);
    return mat2x4(load_elements(type, 4, address), load_elements(type, 4, address + 4 * element_bytes(type)));
}

void load_queries() {
    for (uint i = THREAD; i < divide_up(args.key_width, 8) * 2 * ROWS; i += THREADS) {
        queries[i] = load_quad(ELEMENT_F32, query_address(i % ROWS), i / ROWS * 4, args.key_width);
    }
}

void find_scores(uint cell, out float scores[ROWS]) {
    precise vec4 products[ROWS];
    FOR_ROWS(row) {
        products[row] = vec4(0);
    }
    const u64 key = key_address(cell);
    const uint octets = is_live(cell) ? divide_up(args.key_width, 8) : 0;
    for (uint octet = 0; octet < octets; octet++) {
        const mat2x4 keys = load_octet(KEY_TYPE, key, octet, args.key_width);
        FOR_ROWS(row) {
            products[row] = fma(keys[0], queries[2 * octet * ROWS + row], products[row]);
            products[row] = fma(keys[1], queries[(2 * octet + 1) * ROWS + row], products[row]);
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
    float old_tops[ROWS];
    FOR_ROWS(row) {
        old_tops[row] = tops[row];
    }
    for (uint subgroup = 0; subgroup < SUBGROUPS; subgroup++) {
        FOR_ROWS(row) {
            tops[row] = max(tops[row], subgroup_results[subgroup * ROWS + row]);
        }
    }
    FOR_ROWS(row) {
        const float factor = exp2(old_tops[row] - tops[row]), weight = exp2(scores[row] - tops[row]);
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

void add_values(uint block, uint octet, uint share, uint shares) {
    for (uint cell = share; cell < BLOCK; cell += shares) {
        if (is_live(block + cell)) {
            add_cell(cell, load_octet(VALUE_TYPE, value_address(block + cell), octet, args.value_width));
        }
    }
}

// Adds up what the threads hold, a row at a time. The queries' memory is free by now.
void store_rows(uint octets, uint shares) {
    FOR_ROWS(row) {
        share_subgroup_result(row, subgroupAdd(sums[row]));
    }
    for (uint row = 0; row < tile.rows; row++) {
        float top = 0;
        FOR_ROWS(held) {
            if (held == row) {
                queries[2 * THREAD] = weighted[held][0];
                queries[2 * THREAD + 1] = weighted[held][1];
                top = tops[held];
            }
        }
        barrier();
        if (THREAD == 0) {
            precise float sum = 0;
            for (uint subgroup = 0; subgroup < SUBGROUPS; subgroup++) {
                sum += subgroup_results[subgroup * ROWS + row];
            }
            weights[row] = finish_row(row, top, sum);
        }
        precise vec4 total = vec4(0);
        for (uint share = 0; share < shares && THREAD < 2 * octets; share++) {
            total += queries[2 * share * octets + THREAD];
        }
        barrier();
        store_columns(target_address(row), THREAD * 4, total * weights[row]);
    }
}

void main() {
    find_tile();
    load_queries();
    find_live_cells(BLOCK);
    FOR_ROWS(row) {
        tops[row] = NO_TOP;
        sums[row] = 0;
        weighted[row] = mat2x4(0);
    }
    barrier();

    const uint octets = divide_up(args.value_width, 8), shares = THREADS / octets;
    for (uint block = next_live_block(0, BLOCK); block < tile.cells; block = next_live_block(block + BLOCK, BLOCK)) {
        float scores[ROWS];
        find_scores(block + THREAD, scores);
        find_weights(scores);
        if (THREAD < octets * shares) {
            add_values(block, THREAD % octets, THREAD / octets, shares);
        }
    }
    store_rows(octets, shares);
}

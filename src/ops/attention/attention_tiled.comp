#version 460
// Attention for prompts without cooperative matrices: two register-tiled GEMMs for each block of 64 cells.
//   scores   a thread takes PASSES rows by eight cells, while queries and keys pass through shared memory in pieces
//   sum      a thread takes SUM_ROWS rows by eight columns, while the values pass through it in bands of cells
// Scores are summed in f32 in both builds: the softmax turns their absolute error into a relative one.
// Built again as attention_tiled_f16, with PACKED defined.

#ifdef PACKED
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
const uint PLANES = 1;
#else
const uint PLANES = 2;
#endif

#include "ops/attention/arguments.h"
#define ARGUMENTS attention_arguments
#include "kernel/glsl/kernel.glsl"

#include "ops/attention/cache_vec8.glsl"
#include "ops/attention/tile.glsl"
#include "ops/attention/block.glsl"
#include "ops/attention/columns.glsl"

layout(constant_id = ATTENTION_AREA_CONSTANT) const uint AREA = 1024;
layout(constant_id = ATTENTION_BAND_CONSTANT) const uint BAND = 16; // cells; a multiple of 8

const uint VALUE_LANES = COLUMNS / 8; // threads across the columns
const uint PIECE_VEC8S = ATTENTION_TILED_VEC8S;
const uint SUM_ROWS = ROWS * VALUE_LANES / THREADS;

// `area` holds queries [row][vec4] and keys [vec8][plane][cell], and then weights [row][plane][vec8] and values
// [cell][plane][vec8].
const uint QUERY_STRIDE = ATTENTION_TILED_QUERY_STRIDE, KEY_STRIDE = ATTENTION_TILED_KEY_STRIDE;
const uint WEIGHT_STRIDE = ATTENTION_TILED_WEIGHT_STRIDE(PLANES);
const uint KEYS = ROWS * QUERY_STRIDE, VALUES = ROWS * WEIGHT_STRIDE;
shared uvec4 area[AREA];

// What a row needs only once in a block stays out of the registers.
shared u64 query_rows[ROWS];
shared uint tokens[ROWS];
shared float mask_factors[ROWS], rescales[ROWS], multipliers[ROWS];
shared uint unusual_band; // the first cell of the latest band that needs add_band_with_care

float running_maxima[PASSES], sums[PASSES]; // the sums cover this thread's cells
mat2x4 weighted[SUM_ROWS];

#define SUM_ROW(i) ((i) * (THREADS / VALUE_LANES) + THREAD / VALUE_LANES)

uint value_index(uint cell) {
    return VALUES + cell * PLANES * VALUE_LANES + THREAD % VALUE_LANES;
}

#ifdef PACKED
#include "ops/attention/tiled_f16.glsl"
#else
#include "ops/attention/tiled_f32.glsl"
#endif

// Cell 8 * lane + i lies at place 8 * i + lane, so that the eight threads of a row read neighbours.
void stage_piece(uint block, uint first_vec) {
    const uint ITEMS = BLOCK * PIECE_VEC8S / THREADS;
    const uint vec = min(first_vec + THREAD % PIECE_VEC8S, KEY_WIDTH / 8 - 1);
    Vec8 keys[ITEMS];
    FOR(i, ITEMS) {
        const uint place = (i * THREADS + THREAD) / PIECE_VEC8S;
        keys[i] = load_from_cache(KEY_TYPE, key_address(block + place % 8 * 8 + place / 8), vec);
    }
    uvec4 queries[PASSES];
    FOR(pass, PASSES) {
        queries[pass] = load_u32x4(query_rows[PASS_ROW(pass)] + min(2 * first_vec + LANE % 8, KEY_WIDTH / 4 - 1) * 16);
    }
    barrier();
    FOR(i, ITEMS) {
        const uint place = (i * THREADS + THREAD) / PIECE_VEC8S;
        stage(KEYS + THREAD % PIECE_VEC8S * PLANES * KEY_STRIDE + place, KEY_STRIDE, keys[i]);
    }
    FOR(pass, PASSES) {
        area[PASS_ROW(pass) * QUERY_STRIDE + LANE % 8] = queries[pass];
    }
    barrier();
}

void multiply_keys(uint vec, inout mat2x4 products[PASSES]) {
    mat2x4 queries[PASSES];
    FOR(pass, PASSES) {
        const uint at = PASS_ROW(pass) * QUERY_STRIDE + 2 * vec;
        queries[pass] = mat2x4(uintBitsToFloat(area[at]), uintBitsToFloat(area[at + 1]));
    }
    FOR(cell, 8) {
        const mat2x4 keys = staged(KEYS + vec * PLANES * KEY_STRIDE + cell * 8 + LANE % 8, KEY_STRIDE);
        FOR(i, 8) FOR(pass, PASSES) {
            precise const float product =
                fma(keys[i / 4][i % 4], queries[pass][i / 4][i % 4], products[pass][cell / 4][cell % 4]);
            products[pass][cell / 4][cell % 4] = product;
        }
    }
}

void weigh_block(uint block) {
    tile.keys = parked_tile.keys;
    mat2x4 products[PASSES];
    FOR(pass, PASSES) {
        products[pass] = mat2x4(0);
    }
    [[dont_unroll]] for (uint first = 0; first < KEY_WIDTH / 8; first += PIECE_VEC8S) {
        stage_piece(block, first);
        ROLLED_FOR(vec, min(PIECE_VEC8S, KEY_WIDTH / 8 - first)) {
            multiply_keys(vec, products);
        }
    }
    barrier();
    tile.mask = parked_tile.mask;
    FOR(pass, PASSES) {
        const uint row = PASS_ROW(pass);
        const uvec4 mask = load_mask_f16x8(tokens[row], block + LANE % 8 * 8);
        const mat2x4 scores = scores_of(products[pass], product_scale(), mask, mask_factors[row]);
        const float block_max = max(max_over_row(largest_of(scores)), LOWEST_MAX);
        const float running_max = max(running_maxima[pass], block_max), rescale = exp2(running_maxima[pass] - running_max);
        precise const float sum = fma(sums[pass], rescale, stage_weights(row, scores, mask, block_max, running_max));
        sums[pass] = sum;
        running_maxima[pass] = running_max;
        if (LANE % 8 == 0) {
            rescales[row] = rescale;
        }
    }
}

// The values of a dead cell become zeros, so that what an unused part of the cache holds never costs time.
void stage_band(uint first_cell) {
    tile.values = parked_tile.values;
    const uint CELL_STEP = THREADS / VALUE_LANES, ITEMS = (BAND + CELL_STEP - 1) / CELL_STEP;
    const uint vec = value_vec8(THREAD % VALUE_LANES);
    Vec8 values[ITEMS];
    FOR(i, ITEMS) {
        values[i] = load_from_cache(VALUE_TYPE, value_address(first_cell + SUM_ROW(i)), vec);
    }
    barrier();
    FOR(i, ITEMS) {
        if (BAND % CELL_STEP == 0 || SUM_ROW(i) < BAND) {
            const Vec8 live_values = is_live(first_cell + SUM_ROW(i)) ? values[i] : Vec8(0);
            stage(value_index(SUM_ROW(i)), VALUE_LANES, live_values);
            if (is_unusual(live_values)) {
                atomicExchange(unusual_band, first_cell);
            }
        }
    }
    barrier();
}

// In f32, and leaving out masked cells, whose weight of 0 would not stop a NaN or an infinity.
void add_band_with_care(uint first) {
    ROLLED_FOR(cell, BAND) {
        const mat2x4 values = staged(value_index(cell), VALUE_LANES);
        FOR(i, SUM_ROWS) {
            float weight;
            if (find_weight(SUM_ROW(i), first + cell, weight)) {
                precise const mat2x4 sum =
                    mat2x4(fma(vec4(weight), values[0], weighted[i][0]), fma(vec4(weight), values[1], weighted[i][1]));
                weighted[i] = sum;
            }
        }
    }
}

void add_block(uint block) {
    barrier();
    FOR(i, SUM_ROWS) {
        weighted[i] *= rescales[SUM_ROW(i)];
    }
    [[dont_unroll]] for (uint first = 0; first < BLOCK; first += BAND) {
        stage_band(block + first);
        if (unusual_band == block + first) {
            add_band_with_care(first);
        } else {
            add_band(first);
        }
    }
}

void main() {
    find_and_park_tile();
    if (THREAD < ROWS) {
        query_rows[THREAD] = query_address(THREAD);
        tokens[THREAD] = token_of(THREAD);
        mask_factors[THREAD] = mask_factor(THREAD);
    }
    if (THREAD == 0) {
        unusual_band = ~0u;
    }
    find_live_cells(BLOCK);
    FOR(pass, PASSES) {
        running_maxima[pass] = LOWEST_MAX;
        sums[pass] = 0;
    }
    FOR(i, SUM_ROWS) {
        weighted[i] = mat2x4(0);
    }
    barrier();

    FOR_LIVE_BLOCKS(block) {
        weigh_block(block);
        add_block(block);
    }
    tile = parked_tile;
    FOR(pass, PASSES) {
        const float sum = sum_over_row(sums[pass]);
        if (LANE % 8 == 0) {
            multipliers[PASS_ROW(pass)] = finish_row(PASS_ROW(pass), running_maxima[pass], sum);
        }
    }
    barrier();
    FOR(i, SUM_ROWS) {
        store_vec8(SUM_ROW(i), THREAD % VALUE_LANES, weighted[i] * multipliers[SUM_ROW(i)]);
    }
}

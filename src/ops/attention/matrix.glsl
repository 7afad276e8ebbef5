// Attention on cooperative matrices, a block of 64 cells at a time:
//   scores   each subgroup multiplies all the queries by the keys of its own 16 cells
//   weights  eight threads take a row, eight cells each
//   sum      each subgroup multiplies all the weights by its own slice of the values' columns
// So one subgroup alone needs any given key or value. It fetches them into registers some pieces ahead, and
// stages each piece in its own area of shared memory, with no workgroup barrier. Rows of shared memory are
// an odd number of f16x8s apart, which spreads a matrix over all banks.

#include "ops/attention/arguments.h"
#define ARGUMENTS attention_arguments
#include "kernel/glsl/coopmat.glsl"
#include "kernel/glsl/kernel.glsl"

#include "ops/attention/cache_vec8.glsl"
#include "ops/attention/tile.glsl"

layout(constant_id = ATTENTION_KEY_WIDTH_CONSTANT) const uint KEY_WIDTH = 128; // widths are multiples of 8
layout(constant_id = ATTENTION_VALUE_WIDTH_CONSTANT) const uint VALUE_WIDTH = 128;
layout(constant_id = ATTENTION_SLICE_CONSTANT) const uint SLICE = 32; // value columns of a subgroup: 16, 32 or a multiple of 64
layout(constant_id = ATTENTION_AHEAD_CONSTANT) const uint AHEAD = 2; // pieces in flight, at most PIECES
layout(constant_id = ATTENTION_AREA_CONSTANT) const uint AREA = 161; // f16x8s for a piece, or for [ROWS, 16] floats

#define FOR(index, count) UNROLL for (uint index = 0; index < (count); index++)

const uint BLOCK = ATTENTION_BLOCK;
const uint ROW_TILES = ROWS / TILE_M;
const uint PASSES = ROWS * 8 / THREADS; // rows that a thread helps to weigh
const uint LANE_VEC8S = ATTENTION_PIECE_F16X8S / SUBGROUP_SIZE;

// A piece of keys is 16 cells by 64 columns; a piece of values is BAND cells by STRIP columns.
const uint KEY_PIECES = ATTENTION_KEY_PIECES(KEY_WIDTH);
const uint STRIP = ATTENTION_STRIP(SLICE), STRIPS = SLICE / STRIP;
const uint BAND = ATTENTION_PIECE_F16X8S * 8 / STRIP, BANDS = BLOCK / BAND;
const uint PIECES = KEY_PIECES + BANDS * STRIPS;

const uint QUERY_STRIDE = ATTENTION_QUERY_STRIDE(KEY_PIECES), WEIGHT_STRIDE = ATTENTION_WEIGHT_STRIDE;
const uint KEY_STRIDE = 9, VALUE_STRIDE = ATTENTION_VALUE_STRIDE(STRIP), FLOAT_STRIDE = ATTENTION_FLOAT_STRIDE;

// A weight is exp2(score - running_max + WEIGHT_SHIFT), which keeps small ones out of f16's subnormals. A row's running
// max moves only when a score passes it by MAX_SLACK, so sums are seldom rescaled. Together they stay under 2^16.
const float WEIGHT_SHIFT = 7, MAX_SLACK = 8;

shared uvec4 queries[ROWS * QUERY_STRIDE];
shared uvec4 weights[ROWS * WEIGHT_STRIDE];
shared uvec4 areas[ATTENTION_SUBGROUPS * AREA];
shared float rescales[ROWS], multipliers[ROWS];

mat2x4 f32_queries[PASSES * KEY_PIECES];
uvec4 fetched[PIECES * LANE_VEC8S]; // only AHEAD pieces are alive at a time
uvec2 block_live;                    // a bit for each cell of the current block
bool second_pass = false;            // see matrix_non_finite.glsl
SumTile weighted[ROW_TILES * (SLICE / TILE_N)];

struct Row {
    uint token;
    float scale, mask_factor;
    float running_max, sum; // the sum covers this thread's cells
    uvec4 mask;
} rows[PASSES];

#define OWN_AREA (SUBGROUP * AREA)
#define PASS_ROW(pass) ((pass) * (THREADS / 8) + THREAD / 8)
#define WEIGHTED(row_tile, column) weighted[(column) / TILE_N * ROW_TILES + (row_tile)]

float largest_of(mat2x4 values) {
    const vec4 four = max(values[0], values[1]);
    return max(max(four.x, four.y), max(four.z, four.w));
}

float max_over_row(float value) {
    value = max(value, subgroupShuffleXor(value, 1));
    value = max(value, subgroupShuffleXor(value, 2));
    return max(value, subgroupShuffleXor(value, 4));
}

uvec4 pack_f16x8(mat2x4 values) {
    const f16vec4 low = f16vec4(values[0]), high = f16vec4(values[1]);
    return uvec4(packFloat2x16(low.xy), packFloat2x16(low.zw), packFloat2x16(high.xy), packFloat2x16(high.zw));
}

#include "ops/attention/matrix_pieces.glsl"

// The row and the first column of the i-th four results that this lane stores, of a round of sixteen columns.
uvec2 result_place(uint round, uint i) {
    return uvec2((i * SUBGROUP_SIZE + LANE) / 4, SUBGROUP * SLICE + round * 16 + LANE % 4 * 4);
}

#include "ops/attention/matrix_non_finite.glsl"

void load_queries() {
    FOR(pass, PASSES) {
        const u64 address = query_address(PASS_ROW(pass)) + LANE % 8 * 32;
        FOR(piece, KEY_PIECES) {
            f32_queries[pass * KEY_PIECES + piece] = mat2x4(0);
            if (KEY_WIDTH % 64 == 0 || piece * 64 + LANE % 8 * 8 < KEY_WIDTH) {
                f32_queries[pass * KEY_PIECES + piece] =
                    mat2x4(load_f32x4(address + piece * 256), load_f32x4(address + piece * 256 + 16));
            }
        }
    }
}

// Each row is scaled by the power of two that brings its largest value to [2^14, 2^15).
void start_rows() {
    FOR(pass, PASSES) {
        float largest = 0;
        FOR(piece, KEY_PIECES) {
            const mat2x4 vec = f32_queries[pass * KEY_PIECES + piece];
            largest = max(largest, largest_of(mat2x4(abs(vec[0]), abs(vec[1]))));
        }
        const uint exponent = max(floatBitsToUint(max_over_row(largest)) >> 23, 15) - 14, row = PASS_ROW(pass);
        FOR(piece, KEY_PIECES) {
            queries[row * QUERY_STRIDE + piece * 8 + LANE % 8] =
                pack_f16x8(f32_queries[pass * KEY_PIECES + piece] * uintBitsToFloat((254 - exponent) << 23));
        }
        precise const float scale = uintBitsToFloat(exponent << 23) * (args.soft_cap != 0 ? args.scale : args.scale * LOG2_E);
        rows[pass] = Row(token_of(row), scale, mask_factor(row), LOWEST_MAX, 0, uvec4(0));
    }
}

// Leaves the products of the queries with this subgroup's cells in its area.
void multiply_keys(uint block, uint next_block) {
    SumTile products[ROW_TILES * (16 / TILE_N)];
    FOR(i, products.length()) {
        products[i] = SumTile(0);
    }
    FOR(piece, KEY_PIECES) {
        stage_piece(piece, block, next_block);
        FOR(step, 64 / TILE_K) FOR(cell_tile, 16 / TILE_N) {
            const uint vec = step * TILE_K / 8;
            if (piece * 64 + vec * 8 < KEY_WIDTH) {
                RightTile keys;
                coopMatLoad(keys, areas, OWN_AREA + cell_tile * TILE_N * KEY_STRIDE + vec, KEY_STRIDE, COLUMN_MAJOR);
                FOR(row_tile, ROW_TILES) {
                    LeftTile left;
                    coopMatLoad(left, queries, row_tile * TILE_M * QUERY_STRIDE + piece * 8 + vec, QUERY_STRIDE, ROW_MAJOR);
                    const uint i = cell_tile * ROW_TILES + row_tile;
                    products[i] = coopMatMulAdd(left, keys, products[i]);
                }
            }
        }
    }
    subgroup_shared_barrier();
    FOR(i, products.length()) {
        coopMatStore(products[i], areas, OWN_AREA + i % ROW_TILES * TILE_M * FLOAT_STRIDE + i / ROW_TILES * TILE_N / 4,
                     FLOAT_STRIDE, ROW_MAJOR);
    }
}

mat2x4 load_scores(uint row, Row state) {
    const uint at = LANE % 8 / 2 * AREA + row * FLOAT_STRIDE + LANE % 2 * 2;
    mat2x4 scores = mat2x4(uintBitsToFloat(areas[at]), uintBitsToFloat(areas[at + 1]));
    if (args.soft_cap != 0) {
        FOR(i, 8) {
            scores[i / 4][i % 4] = soft_capped(scores[i / 4][i % 4], state.scale);
        }
        state.scale = args.soft_cap * LOG2_E;
    }
    const mat2x4 mask = unpack_f16x8(state.mask);
    [[unroll]] for (uint i = 0; i < 8; i++) {
        scores[i / 4][i % 4] = score_of(scores[i / 4][i % 4], state.scale, mask[i / 4][i % 4], state.mask_factor);
    }
    return scores;
}

void weigh_row(uint row, inout Row state) {
    const mat2x4 scores = load_scores(row, state);
    const float largest = max_over_row(largest_of(scores));
    const float running_max = largest - state.running_max > MAX_SLACK ? largest : state.running_max, rescale = exp2(state.running_max - running_max);
    precise const mat2x4 exponents = (scores - running_max) + WEIGHT_SHIFT;
    const uvec4 packed_weights = pack_f16x8(mat2x4(exp2(exponents[0]), exp2(exponents[1])));
    weights[row * WEIGHT_STRIDE + LANE % 8] = packed_weights;
    if (LANE % 8 == 0) {
        rescales[row] = rescale;
    }
    // The sum is of the rounded weights, so that a row's weights still add up to one.
    const mat2x4 rounded = unpack_f16x8(packed_weights);
    precise const vec4 four = rounded[0] + rounded[1];
    precise const float sum = fma(state.sum, rescale, (four.x + four.y) + (four.z + four.w));
    state.running_max = running_max;
    state.sum = sum;
}

void rescale_weighted() {
    bool moved = false;
    FOR(i, (ROWS + SUBGROUP_SIZE - 1) / SUBGROUP_SIZE) {
        moved = moved || rescales[min(i * SUBGROUP_SIZE + LANE, ROWS - 1)] != 1;
    }
    if (subgroupAny(moved)) {
        FOR(row_tile, ROW_TILES) {
            SumTile factors; // with a stride of 0, every column is the same
            coopMatLoad(factors, rescales, row_tile * TILE_M, 0, COLUMN_MAJOR);
            FOR(i, SLICE / TILE_N) {
                WEIGHTED(row_tile, i * TILE_N) = WEIGHTED(row_tile, i * TILE_N) * factors;
            }
        }
    }
}

void multiply_values(uint block, uint next_block) {
    FOR(band, BANDS) FOR(strip, STRIPS) {
        stage_piece(KEY_PIECES + band * STRIPS + strip, block, next_block);
        FOR(step, BAND / TILE_K) {
            LeftTile left[ROW_TILES];
            FOR(row_tile, ROW_TILES) {
                coopMatLoad(left[row_tile], weights, row_tile * TILE_M * WEIGHT_STRIDE + (band * BAND + step * TILE_K) / 8,
                            WEIGHT_STRIDE, ROW_MAJOR);
            }
            FOR(i, STRIP / TILE_N) {
                RightTile values;
                coopMatLoad(values, areas, OWN_AREA + step * TILE_K * VALUE_STRIDE + i * TILE_N / 8, VALUE_STRIDE, ROW_MAJOR);
                const uint column = strip * STRIP + i * TILE_N;
                FOR(row_tile, ROW_TILES) {
                    WEIGHTED(row_tile, column) = coopMatMulAdd(left[row_tile], values, WEIGHTED(row_tile, column));
                }
            }
        }
    }
}

void attend_to_block(uint block, uint next_block) {
    FOR(pass, PASSES) {
        rows[pass].mask = load_mask_f16x8(rows[pass].token, block + LANE % 8 * 8);
    }
    multiply_keys(block, next_block);
    if (SPARSE) {
        const uint word = live_word(rows[0].mask ^ MASKED_PAIR);
        block_live = uvec2(subgroupShuffle(word, 0), subgroupShuffle(word, 4));
    } else {
        const uint word = block % ATTENTION_MAX_SPLIT_CELLS / 32;
        block_live = uvec2(live_cells[word], live_cells[word + 1]);
    }
    barrier();
    FOR(pass, PASSES) {
        weigh_row(PASS_ROW(pass), rows[pass]);
    }
    barrier();
    rescale_weighted();
    multiply_values(block, next_block);
}

void finish_rows() {
    FOR(pass, PASSES) {
        precise float sum = rows[pass].sum;
        sum += subgroupShuffleXor(sum, 1);
        sum += subgroupShuffleXor(sum, 2);
        sum += subgroupShuffleXor(sum, 4);
        if (LANE % 8 == 0) {
            const float unshift = exp2(-WEIGHT_SHIFT);
            multipliers[PASS_ROW(pass)] = finish_row(PASS_ROW(pass), rows[pass].running_max, sum * unshift) * unshift;
        }
    }
}

// Sixteen columns at a time go through the subgroup's area, from which four lanes take each row.
void store_rows() {
    FOR(round, SLICE / 16) {
        subgroup_shared_barrier();
        FOR(i, 16 / TILE_N) FOR(row_tile, ROW_TILES) {
            coopMatStore(WEIGHTED(row_tile, round * 16 + i * TILE_N), areas,
                         OWN_AREA + row_tile * TILE_M * FLOAT_STRIDE + i * TILE_N / 4, FLOAT_STRIDE, ROW_MAJOR);
        }
        subgroup_shared_barrier();
        FOR(i, ROWS * 4 / SUBGROUP_SIZE) {
            const uint vec = i * SUBGROUP_SIZE + LANE, row = result_place(round, i).x, column = result_place(round, i).y;
            const u64 address = target_address(row) + column * 4;
            if (row < tile.rows && column < VALUE_WIDTH) {
                store_f32x4(address, uintBitsToFloat(areas[OWN_AREA + vec]) * multipliers[row]);
            }
        }
    }
}

void clear_sums() {
    FOR(pass, PASSES) {
        rows[pass].running_max = LOWEST_MAX;
        rows[pass].sum = 0;
    }
    FOR(i, weighted.length()) {
        weighted[i] = SumTile(0);
    }
}

// With sparse indices a tile is one token's, so a cell is live only if all its rows see it.
bool start_second_pass() {
    if (SPARSE || second_pass || sums_are_finite()) {
        return false;
    }
    second_pass = true;
    clear_sums();
    return true;
}

void main() {
    find_tile();
    // No load waits for the mask: the first block is taken on trust, since a short context is all latency.
    load_queries();
    FOR(piece, AHEAD) {
        fetch_piece(piece, 0);
    }
    find_live_cells(BLOCK);
    start_rows();
    clear_sums();
    barrier();

    // A second pass starts on the masked cells past the end, only to fetch the first block. Fetching it from anywhere
    // else would keep more addresses in registers.
    // Inside an `if`, NVIDIA's compiler would keep this loop's arrays in local memory, at 2.5 times the cost.
    const bool any_live = next_live_block(0, BLOCK) < tile.cells;
    for (uint block = any_live ? 0 : tile.cells; block < tile.cells || start_second_pass();) {
        const uint next_block = block < tile.cells ? next_live_block(block + BLOCK, BLOCK) : 0;
        attend_to_block(block, next_block);
        block = next_block;
    }
    finish_rows();
    barrier();
    if (any_live || args.splits == 1) {
        store_rows();
    }
    if (second_pass) {
        restore_non_finite_values();
    }
}

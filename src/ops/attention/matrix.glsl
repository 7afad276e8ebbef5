// Attention on cooperative matrices, a block of 64 cells at a time:
//   scores   each subgroup multiplies all the queries by the keys of its own 16 cells
//   weights  eight threads take a row, eight cells each
//   sum      each subgroup multiplies all the weights by its own slice of the values' columns
// So one subgroup alone needs any given key or value. It fetches them into registers some pieces ahead, and
// stages each piece in its own area of shared memory, with no workgroup barrier.

#include "ops/attention/arguments.h"
#define ARGUMENTS attention_arguments
#include "kernel/glsl/coopmat.glsl"
#include "kernel/glsl/kernel.glsl"

#include "ops/attention/cache_vec8.glsl"
#include "ops/attention/tile.glsl"
#include "ops/attention/block.glsl"
#include "ops/attention/cache_f16x8.glsl"
#include "ops/attention/matrix_rows.glsl"

layout(constant_id = ATTENTION_SLICE_CONSTANT) const uint SLICE = 32; // value columns of a subgroup: 16, 32 or a multiple of 64
layout(constant_id = ATTENTION_AHEAD_CONSTANT) const uint AHEAD = 2; // pieces in flight, at most PIECES
layout(constant_id = ATTENTION_AREA_CONSTANT) const uint AREA = 161; // f16x8s for a piece, or for [ROWS, 16] floats

const uint ROW_TILES = ROWS / TILE_M;
const uint LANE_VEC8S = ATTENTION_PIECE_F16X8S / SUBGROUP_SIZE;

// A piece of keys is 16 cells by 64 columns; a piece of values is BAND cells by STRIP columns.
const uint STRIP = ATTENTION_STRIP(SLICE), STRIPS = SLICE / STRIP;
const uint BAND = ATTENTION_PIECE_F16X8S * 8 / STRIP, BANDS = BLOCK / BAND;
const uint PIECES = KEY_PIECES + BANDS * STRIPS;

const uint KEY_STRIDE = 9, VALUE_STRIDE = ATTENTION_VALUE_STRIDE(STRIP), FLOAT_STRIDE = ATTENTION_FLOAT_STRIDE;

shared uvec4 areas[ATTENTION_SUBGROUPS * AREA];

mat2x4 f32_queries[PASSES * KEY_PIECES];
uvec4 fetched[PIECES * LANE_VEC8S]; // only AHEAD pieces are alive at a time
uvec2 block_live;                    // a bit for each cell of the current block
bool second_pass = false;            // see matrix_second_pass.glsl
SumTile weighted[ROW_TILES * (SLICE / TILE_N)];

#define OWN_AREA (SUBGROUP * AREA)
#define WEIGHTED(row_tile, column) weighted[(column) / TILE_N * ROW_TILES + (row_tile)]

#include "ops/attention/matrix_pieces.glsl"

// The row and the first column of the i-th four results that this lane stores, of a round of sixteen columns.
uvec2 result_place(uint round, uint i) {
    return uvec2((i * SUBGROUP_SIZE + LANE) / 4, SUBGROUP * SLICE + round * 16 + LANE % 4 * 4);
}

#include "ops/attention/matrix_non_finite.glsl"
#include "ops/attention/matrix_second_pass.glsl"

void load_queries() {
    FOR(pass, PASSES) {
        const u64 address = query_address(PASS_ROW(pass));
        FOR(piece, KEY_PIECES) {
            f32_queries[pass * KEY_PIECES + piece] = load_query_vec8(address, piece);
        }
    }
}

void start_rows() {
    FOR(pass, PASSES) {
        float largest = 0;
        FOR(piece, KEY_PIECES) {
            largest = max(largest, largest_magnitude(f32_queries[pass * KEY_PIECES + piece]));
        }
        const uint exponent = query_exponent(largest), row = PASS_ROW(pass);
        FOR(piece, KEY_PIECES) {
            stage_query_vec8(row, piece, f32_queries[pass * KEY_PIECES + piece], exponent);
        }
        rows[pass] = start_row(row, exponent);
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

mat2x4 load_products(uint row) {
    const uint at = LANE % 8 / 2 * AREA + row * FLOAT_STRIDE + LANE % 2 * 2;
    return mat2x4(uintBitsToFloat(areas[at]), uintBitsToFloat(areas[at + 1]));
}

void rescale_weighted() {
    if (any_max_moved()) {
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
        weigh_row(PASS_ROW(pass), load_products(PASS_ROW(pass)), rows[pass]);
    }
    barrier();
    rescale_weighted();
    multiply_values(block, next_block);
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
    find_tile(GROUP.x);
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

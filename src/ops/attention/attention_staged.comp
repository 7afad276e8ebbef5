#version 460
// Attention on cooperative matrices, for few registers. The workgroup stages each piece of a block's keys and values
// together. Its subgroups form a grid: each takes some of the rows, and one tile's width of every 64 cells of the
// scores and of every strip of 64 columns of the sums. So a thread holds little but its sums. Nothing is
// fetched ahead: other workgroups run while one waits.
// Built again as attention_staged_rolled, with ROLLED defined.

#ifdef ROLLED
#define UNROLL [[dont_unroll]]
#endif

#include "ops/attention/arguments.h"
#define ARGUMENTS attention_arguments
#include "kernel/glsl/coopmat.glsl"
#include "kernel/glsl/kernel.glsl"

#include "ops/attention/cache_vec8.glsl"
#include "ops/attention/tile.glsl"
#include "ops/attention/block.glsl"
#include "ops/attention/columns.glsl"
#include "ops/attention/cache_f16x8.glsl"
#include "ops/attention/matrix_rows.glsl"

layout(constant_id = ATTENTION_AREA_CONSTANT) const uint AREA = 576; // f16x8s for a piece, or for [ROWS, 64] floats

const uint STRIPS = COLUMNS / 64, BAND = ATTENTION_STAGED_BAND(COLUMNS);
const uint SUBGROUP_COLUMNS = 64 / TILE_N, ROW_TILES = ROWS / (SUBGROUPS / SUBGROUP_COLUMNS) / TILE_M;
const uint KEY_STRIDE = ATTENTION_STAGED_KEY_STRIDE, VALUE_STRIDE = ATTENTION_STAGED_VALUE_STRIDE(COLUMNS);
const uint FLOAT_STRIDE = ATTENTION_STAGED_FLOAT_STRIDE;
// A thread stages one f16x8 of each cell of this many pairs of neighbouring cells.
const uint PAIRS = BLOCK / 2 * 8 / THREADS;

shared uvec4 areas[AREA];
shared uint met_non_finite;
// What a row needs only once in a block stays out of the registers.
shared uint tokens[ROWS];
shared float scales[ROWS], mask_factors[ROWS];

SumTile weighted[STRIPS * ROW_TILES];

#define WEIGHTED(row_tile, strip) weighted[(strip) * ROW_TILES + (row_tile)]
#define OWN_ROW(row_tile) ((SUBGROUP / SUBGROUP_COLUMNS * ROW_TILES + (row_tile)) * TILE_M)
#define OWN_COLUMN (SUBGROUP % SUBGROUP_COLUMNS * TILE_N)

#include "ops/attention/matrix_non_finite.glsl"

// The queries are read twice, since a wide row would not fit the registers.
void start_rows() {
    FOR(pass, PASSES) {
        const uint row = PASS_ROW(pass);
        const u64 address = query_address(row);
        float largest = 0;
        ROLLED_FOR(piece, KEY_PIECES) {
            largest = max(largest, largest_magnitude(load_query_vec8(address, piece)));
        }
        const uint exponent = query_exponent(largest);
        ROLLED_FOR(piece, KEY_PIECES) {
            stage_query_vec8(row, piece, load_query_vec8(address, piece), exponent);
        }
        rows[pass] = start_row(row, exponent);
        if (LANE % 8 == 0) {
            tokens[row] = rows[pass].token;
            scales[row] = rows[pass].scale;
            mask_factors[row] = rows[pass].mask_factor;
        }
    }
}

// The i-th f16x8 that a thread stages: for keys its cell in the block, for values its strip * BAND + its cell in the band.
uint place_of(uint i) {
    return i / 2 * (THREADS / 4) + THREAD / 8 * 2 + i % 2;
}

// Its first barrier waits for the last readers of `areas`, while the loads are on their way.
void stage_keys(uint block, uint piece) {
    uvec4 fetched[2 * PAIRS];
    FOR(i, 2 * PAIRS) {
        fetched[i] = fetch_vec8(KEY_TYPE, key_address(block + place_of(i)), min(piece * 8 + LANE % 8, KEY_WIDTH / 8 - 1), 0);
    }
    barrier();
    FOR(i, 2 * PAIRS) {
        areas[place_of(i) * KEY_STRIDE + LANE % 8] = vec8_as_f16(KEY_TYPE, fetched[i], LANE % 8);
    }
    barrier();
}

// With sparse indices a tile is one token's, so all its rows see a live cell, whatever that holds.
uvec4 finite_values(uvec4 raw, uint cell) {
    uvec4 pairs = vec8_as_f16(VALUE_TYPE, raw, LANE % 8) & (is_live(cell) ? ~0u : 0);
    const uvec4 bits = non_finite_bits(pairs, !SPARSE);
    if ((bits.x | bits.y | bits.z | bits.w) != 0) {
        atomicOr(met_non_finite, 1);
        pairs = without_non_finite(pairs, true);
    }
    return pairs;
}

// Values are transposed, since AMD and Intel load a right-hand tile whole words at a time only if it is column-major.
// Column 8 * vec + i of a strip goes to place 8 * i + vec, so that neighbouring lanes write to different banks.
void stage_values(uint first_cell) {
    uvec4 fetched[2 * PAIRS];
    FOR(i, 2 * PAIRS) {
        fetched[i] = fetch_vec8(VALUE_TYPE, value_address(first_cell + place_of(i) % BAND),
                                value_vec8(place_of(i) / BAND * 8 + LANE % 8), 0);
    }
    barrier();
    FOR(pair, PAIRS) {
        const uint strip = place_of(2 * pair) / BAND, word = place_of(2 * pair) % BAND / 2;
        const uvec4 even = finite_values(fetched[2 * pair], first_cell + 2 * word);
        const uvec4 odd = finite_values(fetched[2 * pair + 1], first_cell + 2 * word + 1);
        const uint at = (strip * 64 + LANE % 8) * VALUE_STRIDE + word / 4;
        [[unroll]] for (uint i = 0; i < 4; i++) {
            areas[at + 2 * i * 8 * VALUE_STRIDE][word % 4] = (even[i] & 0xffffu) | odd[i] << 16;
            areas[at + (2 * i + 1) * 8 * VALUE_STRIDE][word % 4] = even[i] >> 16 | (odd[i] & 0xffff0000u);
        }
    }
    barrier();
}

// 64, or 0 if all this subgroup's rows are past the tile's last, as most are for a few tokens.
uint width_to_multiply() {
    return min(tile.rows - min(tile.rows, OWN_ROW(0)), 1) * 64;
}

void store_floats(SumTile sums, uint row_tile) {
    coopMatStore(sums, areas, OWN_ROW(row_tile) * FLOAT_STRIDE + OWN_COLUMN / 4, FLOAT_STRIDE, ROW_MAJOR);
}

// Leaves the products of the queries with the block's keys in `areas`.
void multiply_keys(uint block) {
    tile.keys = parked_tile.keys;
    SumTile products[ROW_TILES];
    FOR(row_tile, ROW_TILES) {
        products[row_tile] = SumTile(0);
    }
    ROLLED_FOR(piece, KEY_PIECES) {
        stage_keys(block, piece);
        ROLLED_FOR(step, divide_up(min(width_to_multiply(), KEY_WIDTH - piece * 64), TILE_K)) {
            RightTile keys;
            coopMatLoad(keys, areas, OWN_COLUMN * KEY_STRIDE + step * TILE_K / 8, KEY_STRIDE, COLUMN_MAJOR);
            FOR(row_tile, ROW_TILES) {
                LeftTile left;
                coopMatLoad(left, queries, OWN_ROW(row_tile) * QUERY_STRIDE + piece * 8 + step * TILE_K / 8, QUERY_STRIDE,
                            ROW_MAJOR);
                products[row_tile] = coopMatMulAdd(left, keys, products[row_tile]);
            }
        }
    }
    barrier();
    FOR(row_tile, ROW_TILES) {
        store_floats(products[row_tile], row_tile);
    }
}

void weigh_rows(uint block) {
    tile.mask = parked_tile.mask;
    FOR(pass, PASSES) {
        rows[pass].mask = load_mask_f16x8(tokens[PASS_ROW(pass)], block + LANE % 8 * 8);
        rows[pass].scale = scales[PASS_ROW(pass)];
        rows[pass].mask_factor = mask_factors[PASS_ROW(pass)];
    }
    barrier();
    FOR(pass, PASSES) {
        const uint at = PASS_ROW(pass) * FLOAT_STRIDE + LANE % 8 * 2;
        weigh_row(PASS_ROW(pass), mat2x4(uintBitsToFloat(areas[at]), uintBitsToFloat(areas[at + 1])), rows[pass]);
    }
    barrier();
}

void rescale_weighted() {
    if (any_max_moved()) {
        FOR(row_tile, ROW_TILES) {
            SumTile factors; // with a stride of 0, every column is the same
            coopMatLoad(factors, rescales, OWN_ROW(row_tile), 0, COLUMN_MAJOR);
            FOR(strip, STRIPS) {
                WEIGHTED(row_tile, strip) = WEIGHTED(row_tile, strip) * factors;
            }
        }
    }
}

void multiply_values(uint block) {
    tile.values = parked_tile.values;
    tile.mask = parked_tile.mask;
    ROLLED_FOR(band, BLOCK / BAND) {
        stage_values(block + band * BAND);
        ROLLED_FOR(step, BAND / TILE_K) {
            LeftTile left[ROW_TILES];
            FOR(row_tile, ROW_TILES) {
                coopMatLoad(left[row_tile], weights, OWN_ROW(row_tile) * WEIGHT_STRIDE + (band * BAND + step * TILE_K) / 8,
                            WEIGHT_STRIDE, ROW_MAJOR);
            }
            FOR(strip, STRIPS) {
                // A branch for each strip: Intel's compiler holds a new sum beside the old one until its branch ends.
                if (band * STRIPS + strip < width_to_multiply()) {
                    RightTile values;
                    coopMatLoad(values, areas, (strip * 64 + OWN_COLUMN) * VALUE_STRIDE + step * TILE_K / 8, VALUE_STRIDE,
                                COLUMN_MAJOR);
                    FOR(row_tile, ROW_TILES) {
                        WEIGHTED(row_tile, strip) = coopMatMulAdd(left[row_tile], values, WEIGHTED(row_tile, strip));
                    }
                }
            }
        }
    }
}

// A strip at a time goes through `areas`, from which a thread takes eight columns of a row.
void store_rows() {
    FOR(strip, STRIPS) {
        barrier();
        FOR(row_tile, ROW_TILES) {
            store_floats(WEIGHTED(row_tile, strip), row_tile);
        }
        barrier();
        FOR(pass, PASSES) {
            const uint row = PASS_ROW(pass);
            mat2x4 sums;
            [[unroll]] for (uint i = 0; i < 8; i++) {
                sums[i / 4][i % 4] = uintBitsToFloat(areas[row * FLOAT_STRIDE + 2 * i + LANE % 8 / 4][LANE % 4]);
            }
            store_vec8(row, strip * 8 + LANE % 8, sums * multipliers[row]);
        }
    }
}

// A thread replaces only what it has stored itself.
void restore_non_finite_values() {
    mark_non_finite_values();
    [[dont_unroll]] for (uint row = PASS_ROW(0); row < tile.rows; row += THREADS / 8) {
        ROLLED_FOR(i, STRIPS * 8) {
            const uint column = FIRST_COLUMN + i / 8 * 64 + LANE % 8 * 8 + i % 8;
            if (column < VALUE_WIDTH) {
                restore_result(row, column);
            }
        }
    }
}

void main() {
    find_and_park_tile();
    start_rows();
    find_live_cells(BLOCK);
    if (THREAD == 0) {
        met_non_finite = 0;
    }
    FOR(i, weighted.length()) {
        weighted[i] = SumTile(0);
    }
    barrier();

    FOR_LIVE_BLOCKS(block) {
        multiply_keys(block);
        weigh_rows(block);
        rescale_weighted();
        multiply_values(block);
    }
    tile = parked_tile;
    finish_rows();
    store_rows();
    if (!SPARSE && met_non_finite != 0) {
        restore_non_finite_values();
    }
}

#version 460
// Attention for long prompts on cooperative matrices, as in FlashAttention-2. A subgroup keeps its own rows' queries and
// sums in registers, and the workgroup shares each block of keys and values. So up to 128 rows read a cell once.
// Built again as attention_direct_rolled, with ROLLED defined.
// Built optimised.
#ifdef ROLLED
#define UNROLL [[dont_unroll]]
#endif
#include "ops/attention/arguments.h"
#define ARGUMENTS attention_arguments
#include "kernel/glsl/coopmat.glsl"
#include "kernel/glsl/kernel.glsl"

#define FINDS_BIASED_CELLS
#include "ops/attention/cache_vec8.glsl"
#include "ops/attention/tile.glsl"
#include "ops/attention/block.glsl"
#include "ops/attention/cache_f16x8.glsl"

layout(constant_id = ATTENTION_BAND_CONSTANT) const uint CELLS = 32; // of a block: 32 or 64

const uint OWN_ROWS = ROWS / SUBGROUPS, ROW_TILES = OWN_ROWS / TILE_M, CELL_TILES = CELLS / TILE_N;
const uint KEY_TILES = (KEY_WIDTH + TILE_K - 1) / TILE_K, VALUE_TILES = (VALUE_WIDTH + 15) / 16 * 16 / TILE_N;

// A subgroup's area holds 32 f16s or 16 floats for each of its rows. Tiles change their use by passing through it.
const uint AREA_STRIDE = ATTENTION_DIRECT_AREA_STRIDE, AREA_CELLS = 32;
shared uvec4 areas[ROWS * AREA_STRIDE];
shared float product_scales[ROWS], running_maxima[ROWS];
shared float multipliers[ROWS]; // of the mask, of the sums when a max moves, and at last of the results
shared uint last_moving_block;

#define FIRST_ROW (SUBGROUP * OWN_ROWS)
#define AREA_OF(row_tile) (FIRST_ROW * AREA_STRIDE + (row_tile) * TILE_M * AREA_STRIDE)
#define LOAD_ROW_TERMS(tile, terms, row_tile) coopMatLoad(tile, terms, FIRST_ROW + (row_tile) * TILE_M, 0, COLUMN_MAJOR)
// Four lanes take a row of the area.
const uint ROW_PASSES = OWN_ROWS * 4 / SUBGROUP_SIZE;
#define AREA_ROW(pass) (FIRST_ROW + LANE / 4 + (pass) * (SUBGROUP_SIZE / 4))
#define AREA_SLOT(pass) areas[AREA_ROW(pass) * AREA_STRIDE + LANE % 4]

LeftTile queries[ROW_TILES][KEY_TILES];
SumTile scores[ROW_TILES][CELL_TILES], weighted[ROW_TILES][VALUE_TILES], sums[ROW_TILES];
LeftTile weights[ROW_TILES][CELLS / TILE_K];

float max_of_four_lanes(float value) {
    value = max(value, subgroupShuffleXor(value, 1));
    return max(value, subgroupShuffleXor(value, 2));
}

#include "ops/attention/direct_caches.glsl"
#include "ops/attention/direct_softmax.glsl"
#include "ops/attention/matrix_non_finite.glsl"

const uint QUERY_PIECES = (KEY_WIDTH + 31) / 32;
mat2x4 f32_queries[ROW_PASSES][QUERY_PIECES];

void load_queries() {
    FOR(pass, ROW_PASSES) {
        const u64 address = query_address(AREA_ROW(pass)) + LANE % 4 * 32;
        FOR(piece, QUERY_PIECES) {
            f32_queries[pass][piece] = mat2x4(0);
            if (KEY_WIDTH % 32 == 0 || piece * 32 + LANE % 4 * 8 < KEY_WIDTH) {
                f32_queries[pass][piece] = mat2x4(in_staged_order(KEY_TYPE, load_f32x4(address + piece * 128)),
                                                  in_staged_order(KEY_TYPE, load_f32x4(address + piece * 128 + 16)));
            }
        }
    }
}

// Each row is scaled by the power of two that brings its largest value to [2^14, 2^15).
void start_rows() {
    float factors[ROW_PASSES];
    FOR(pass, ROW_PASSES) {
        float largest = 0;
        FOR(piece, QUERY_PIECES) {
            largest = max(largest, largest_of(mat2x4(abs(f32_queries[pass][piece][0]), abs(f32_queries[pass][piece][1]))));
        }
        const uint exponent = max(floatBitsToUint(max_of_four_lanes(largest)) >> 23, 15) - 14;
        factors[pass] = uintBitsToFloat((254 - exponent) << 23);
        if (LANE % 4 == 0) {
            product_scales[AREA_ROW(pass)] = uintBitsToFloat(exponent << 23) * product_scale();
            running_maxima[AREA_ROW(pass)] = LOWEST_MAX;
        }
    }
    FOR(piece, QUERY_PIECES) {
        FOR(pass, ROW_PASSES) {
            AREA_SLOT(pass) = pack_f16x8(f32_queries[pass][piece] * factors[pass]);
        }
        subgroup_shared_barrier();
        FOR(row_tile, ROW_TILES) FOR(i, 32 / TILE_K) {
            const uint key_tile = piece * 32 / TILE_K + i;
            if (key_tile < KEY_TILES) {
                coopMatLoad(queries[row_tile][key_tile % KEY_TILES], areas, AREA_OF(row_tile) + i * TILE_K / 8, AREA_STRIDE, ROW_MAJOR);
            }
        }
        subgroup_shared_barrier();
    }
}

// The first block is preceded by one of zeros.
void clear_sums() {
    FOR(row_tile, ROW_TILES) {
        sums[row_tile] = SumTile(0);
        FOR(i, VALUE_TILES) {
            weighted[row_tile][i] = SumTile(0);
        }
        FOR(i, CELLS / TILE_K) {
            weights[row_tile][i] = LeftTile(0);
        }
    }
    for (uint i = THREAD; i < CELLS * VALUE_STRIDE; i += THREADS) {
        caches[VALUES + i] = uvec4(0);
    }
}

void multiply_keys() {
    FOR(row_tile, ROW_TILES) FOR(i, CELL_TILES) {
        scores[row_tile][i] = SumTile(0);
    }
    FOR(key_tile, KEY_TILES) FOR(i, CELL_TILES) {
        RightTile keys;
        coopMatLoad(keys, caches, KEYS + i * TILE_N * KEY_STRIDE + key_tile * TILE_K / 8, KEY_STRIDE, COLUMN_MAJOR);
        FOR(row_tile, ROW_TILES) {
            scores[row_tile][i] = coopMatMulAdd(queries[row_tile][key_tile], keys, scores[row_tile][i]);
        }
    }
}

// A row's sum is a product with ones. It is of the rounded weights, so that those still add up to one.
void multiply_values() {
    FOR(step, CELLS / TILE_K) {
        FOR(row_tile, ROW_TILES) {
            sums[row_tile] = coopMatMulAdd(weights[row_tile][step], RightTile(1), sums[row_tile]);
        }
        FOR(i, VALUE_TILES) {
            RightTile values;
            coopMatLoad(values, caches, VALUES + step * TILE_K * VALUE_STRIDE + i * TILE_N / 8, VALUE_STRIDE, ROW_MAJOR);
            FOR(row_tile, ROW_TILES) {
                weighted[row_tile][i] = coopMatMulAdd(weights[row_tile][step], values, weighted[row_tile][i]);
            }
        }
    }
}

// Goes as far as the block's weights, with its values staged. Returns whether this subgroup has moved a max.
bool weigh_block(uint block, uint next_block) {
    const bool is_biased = (biased_cells[block / 32] | biased_cells[(block + CELLS - 1) / 32]) != 0;
    stage_rows(KEYS, KEY_TYPE, KEY_STRIDE);
    fetch_values(block);
    barrier();
    multiply_keys();
    scale_products();
    if (is_biased) {
        add_mask(block);
    }
    const bool moves = has_passed_a_max();
#ifdef ROLLED
    move_running_maxima(); // lavapipe needs every subgroup to reach the same subgroup barriers
#else
    if (moves) {
        move_running_maxima();
    }
#endif
    if (moves) {
        last_moving_block = block;
    }
    weigh_scores();
    stage_rows(VALUES, VALUE_TYPE, VALUE_STRIDE);
    if (is_biased) {
        zero_non_finite_values();
    }
    fetch_keys(next_block);
    barrier();
    return moves;
}

void rescale_sums(bool has_moved) {
    if (!has_moved) {
        FOR(pass, ROW_PASSES) {
            multipliers[AREA_ROW(pass)] = 1;
        }
    }
    subgroup_shared_barrier();
    FOR(row_tile, ROW_TILES) {
        SumTile rescales;
        LOAD_ROW_TERMS(rescales, multipliers, row_tile);
        sums[row_tile] = sums[row_tile] * rescales;
        FOR(i, VALUE_TILES) {
            weighted[row_tile][i] = weighted[row_tile][i] * rescales;
        }
    }
}

// Each block's weights meet its values in the next turn. The rescaling is kept out of the inner loop: as a branch in
// it, it makes NVIDIA's compiler copy all the sums in every turn.
void attend(uint block) {
    fetch_keys(block);
    while (block < tile.cells) {
        bool has_moved, any_has_moved;
        do {
            multiply_values();
            const uint after = block + CELLS;
            const uint next_block = after >= tile.cells || live_cells[after / 32] != 0 ? after : next_live_block(after, CELLS);
            has_moved = weigh_block(block, next_block);
            any_has_moved = last_moving_block == block;
            block = next_block;
        } while (!any_has_moved && block < tile.cells);
        rescale_sums(has_moved);
    }
    multiply_values();
}

void finish_rows() {
    FOR(row_tile, ROW_TILES) {
        coopMatStore(sums[row_tile], areas, AREA_OF(row_tile), AREA_STRIDE, ROW_MAJOR);
    }
    subgroup_shared_barrier();
    FOR(pass, ROW_PASSES) {
        if (LANE % 4 == 0) {
            multipliers[AREA_ROW(pass)] = finish_row(AREA_ROW(pass), running_maxima[AREA_ROW(pass)], uintBitsToFloat(AREA_SLOT(pass).x));
        }
    }
}

void store_rows() {
    u64 targets[ROW_PASSES];
    FOR(pass, ROW_PASSES) {
        targets[pass] = target_address(AREA_ROW(pass)) + LANE % 4 * 16;
    }
    FOR(round, VALUE_TILES * TILE_N / 16) {
        subgroup_shared_barrier();
        FOR(row_tile, ROW_TILES) FOR(i, 16 / TILE_N) {
            coopMatStore(weighted[row_tile][round * 16 / TILE_N + i], areas, AREA_OF(row_tile) + i * TILE_N / 4, AREA_STRIDE, ROW_MAJOR);
        }
        subgroup_shared_barrier();
        FOR(pass, ROW_PASSES) {
            if (AREA_ROW(pass) < tile.rows && round * 16 + LANE % 4 * 4 < VALUE_WIDTH) {
                store_f32x4(targets[pass] + round * 64,
                            in_staged_order(VALUE_TYPE, uintBitsToFloat(AREA_SLOT(pass))) * multipliers[AREA_ROW(pass)]);
            }
        }
    }
}

// Follows store_rows, and a lane replaces only what it has stored itself.
void restore_non_finite_values() {
    [[dont_unroll]] for (first_marked_row = 0; first_marked_row < tile.rows; first_marked_row += MARKED_ROWS) {
        mark_non_finite_values();
        [[dont_unroll]] for (uint i = 0; i < ROW_PASSES * VALUE_TILES * TILE_N / 4; i++) {
            const uint row = AREA_ROW(i % ROW_PASSES), own = i / ROW_PASSES, column = own / 4 * 16 + LANE % 4 * 4 + own % 4;
            if (row - first_marked_row < MARKED_ROWS && row < tile.rows && column < VALUE_WIDTH) {
                restore_result(row, column);
            }
        }
    }
}

void main() {
    find_tile(GROUP.x);
    if (THREAD == 0) {
        met_non_finite = false;
        last_moving_block = ~0u;
    }
    load_queries();
    find_live_cells(CELLS);
    start_rows();
    clear_sums();
    barrier();
    // A KV split with no live cell takes one dead block; see first_block in columns.glsl.
    const uint first_live = next_live_block(0, CELLS);
    attend(first_live < tile.cells ? first_live : 0);
    finish_rows();
    if (first_live < tile.cells || args.splits == 1) {
        store_rows();
        if (met_non_finite) {
            restore_non_finite_values();
        }
    }
}

#version 460
// Tiled products where the layout of a tile is known (layout.h): each lane decodes its weights straight into tiles,
// and only activations pass through shared memory. The STEP_UNITS lanes that share a row take one unit each. The
// order of the depth within a tile is free, so the activations are staged in the order in which lanes hold it.
#include "ops/coopmat.glsl"
#include "ops/matmul/product.glsl"
#include "formats/format.glsl"
#include "ops/matmul/narrow.glsl"
#include "ops/matmul/tile.glsl"

// A subgroup's share of the block, in tiles.
layout(constant_id = 7) const uint ROW_TILES = 2;
layout(constant_id = 8) const uint TOKEN_TILES = 2;

layout(constant_id = 9) const uint PART_STRIDE = 1;
layout(constant_id = 10) const uint ROW_LANES = 8;
layout(constant_id = 11) const uint ROW_STRIDE = 1;
layout(constant_id = 12) const uint CLUSTER = 2;

// Half a step is staged at a time, one run of each unit, into two buffers in turn.
const uint TOKEN_SLOTS = 2 * STEP_UNITS;
const uint LINE = TOKEN_SLOTS + 1;
const uint BUFFER_SLOTS = BLOCK_TOKENS * LINE;
const uint OPERAND_SLOTS = 2 * BUFFER_SLOTS;

const uint ROWS_A_TILE = TILE_M / ROW_LANES; // for one lane
const uint ROW_LOADS = ROW_TILES * ROWS_A_TILE;
const uint WORDS_A_TILE = TILE_K / STEP_UNITS / 2; // of one row, for one lane
const uint CLUSTER_WORDS = CLUSTER / 2;
// With many sums there are no registers for the next step's weights until half of this step's are used up.
const uint PREFETCH_SIDE = ROW_TILES * TOKEN_TILES >= 16 ? 1 : 0;

#include "ops/matmul/coopmat_block.glsl"

uint loaded_row(uint load) {
    return first_row_of_subgroup() + load * ROW_LANES + LANE / ROW_STRIDE % ROW_LANES;
}

uint unit_at(uint step) {
    return unit_within_row(step * STEP_UNITS + LANE / PART_STRIDE % STEP_UNITS);
}

void load_weights(uint step) {
    [[unroll]] for (uint i = 0; i < ROW_LOADS; i++) {
        raw[i] = load_unit(rows[i], unit_at(step), args.depth);
    }
}

void load_side(uint step, uint side) {
    load_activations(run_of(step * STEP_UNITS + THREAD % TOKEN_SLOTS / 2, side), THREAD % 2);
}

void stage_side(uint side) {
    const uint part = THREAD % TOKEN_SLOTS / 2;
    [[unroll]] for (uint i = 0; i < TOKEN_LOADS; i++) {
        if (loads_token(i)) {
            [[unroll]] for (uint j = 0; j < 4; j++) {
                const uint word = THREAD % 2 * 4 + j;
                const uint place = (word / CLUSTER_WORDS * STEP_UNITS + part) * CLUSTER_WORDS + word % CLUSTER_WORDS;
                slots[side * BUFFER_SLOTS + loaded_token(i) * LINE + place / 4][place % 4] = activations[i][j];
            }
        }
    }
}

// `words` is one run of each of the lane's rows; the tile takes WORDS_A_TILE of them from `first_word`.
LeftTile make_tile(uvec4 words[ROW_LOADS][2], uint down, uint first_word) {
    LeftTile tile = LeftTile(0);
    [[unroll]] for (uint i = 0; i < ROWS_A_TILE * WORDS_A_TILE; i++) {
        const uint word = first_word + i % WORDS_A_TILE;
        const f16vec2 pair = unpackFloat2x16(words[down * ROWS_A_TILE + i / WORDS_A_TILE][word / 4][word % 4]);
        tile[2 * i] = pair.x;
        tile[2 * i + 1] = pair.y;
    }
    return tile;
}

void multiply_side(Unit units[ROW_LOADS], uint side) {
    uvec4 words[ROW_LOADS][2];
    [[unroll]] for (uint word = 0; word < 8; word += WORDS_A_TILE) {
        [[unroll]] for (uint i = 0; i < 2 * ROW_LOADS; i++) {
            if (i % 2 * 4 / WORDS_A_TILE * WORDS_A_TILE == word) {
                words[i / 2][i % 2] = narrow_eight(units[i / 2], 2 * side + i % 2, factors[i / 2], peaks[i / 2]);
            }
        }
        LeftTile weights[ROW_TILES];
        [[unroll]] for (uint down = 0; down < ROW_TILES; down++) {
            weights[down] = make_tile(words, down, word);
        }
        multiply_tiles(weights, side * BUFFER_SLOTS + word * STEP_UNITS / 4, LINE);
    }
}

void multiply_all_steps() {
    load_weights(block.first_step);
    load_side(block.first_step, 0);
    [[dont_unroll]] for (uint step = block.first_step; step < block.end_step; step++) {
        const uint next = min(step + 1, block.end_step - 1);
        Unit units[ROW_LOADS];
        [[unroll]] for (uint i = 0; i < ROW_LOADS; i++) {
            units[i] = decode_unit(raw[i], unit_at(step));
        }
        [[unroll]] for (uint side = 0; side < 2; side++) {
            stage_side(side);
            load_side(side == 0 ? step : next, 1 - side);
            if (side == PREFETCH_SIDE) {
                load_weights(next);
            }
            barrier();
            multiply_side(units, side);
        }
    }
}

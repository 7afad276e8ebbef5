#version 460
// GEMM where the layout of a tile is known (layout.h): each lane decodes its weights straight into tiles.
// In a pass, the PARTS lanes that share a row take one unit each, and multiply one of its sides at a time. The
// order of K within a tile is free, so the activations are staged in the order in which lanes hold it.
#include "kernel/glsl/coopmat.glsl"
#include "ops/matmul/gemm.glsl"

layout(constant_id = GEMM_WINDOWED_CONSTANT) const bool WINDOWED = false; // see window.glsl; a step is then 8 units
#define WEIGHTS_ARE_SHARED WINDOWED
#define SHARED_CODEBOOK
#define ACCEPTS_FLOAT_CODES
#include "kernel/formats/format.glsl"
#include "ops/matmul/dequantise_f16.glsl"

// A subgroup's share of the block, in tiles.
layout(constant_id = GEMM_ROW_TILES_CONSTANT) const uint ROW_TILES = 2;
layout(constant_id = GEMM_TOKEN_TILES_CONSTANT) const uint TOKEN_TILES = 2;

layout(constant_id = GEMM_PARTS_CONSTANT) const uint PARTS = 1;
layout(constant_id = GEMM_PART_STRIDE_CONSTANT) const uint PART_STRIDE = 1;
layout(constant_id = GEMM_ROW_LANES_CONSTANT) const uint ROW_LANES = 8;
layout(constant_id = GEMM_ROW_STRIDE_CONSTANT) const uint ROW_STRIDE = 1;
layout(constant_id = GEMM_CLUSTER_CONSTANT) const uint CLUSTER = 2;

// Activations are staged a whole step at a time or, to save registers, side by side into two buffers in turn.
layout(constant_id = GEMM_SIDE_BY_SIDE_CONSTANT) const bool SIDE_BY_SIDE = false;

const uint STEP_SIDES = 2 * STEP_UNITS / PARTS;
const uint STAGE_SIDES = SIDE_BY_SIDE ? 1 : STEP_SIDES;
const uint SIDE_SLOTS = 2 * PARTS, SIDE_PITCH = SIDE_SLOTS + DIRECT_SIDE_GAP;
const uint TOKEN_SLOTS = DIRECT_TOKEN_SLOTS(SIDE_BY_SIDE, PARTS, STEP_UNITS); // STAGE_SIDES * SIDE_SLOTS
const uint LINE = DIRECT_LINE(PARTS, TOKEN_SLOTS);
const uint BUFFER_SLOTS = BLOCK_TOKENS * LINE;
const uint OPERAND_SLOTS = DIRECT_OPERAND_SLOTS(SIDE_BY_SIDE, PARTS, BLOCK_TOKENS, TOKEN_SLOTS);

const uint ROWS_A_TILE = TILE_M / ROW_LANES; // for one lane
const uint ROW_LOADS = ROW_TILES * ROWS_A_TILE;
const uint WORDS_A_TILE = TILE_K / PARTS / 2; // of one row, for one lane
const uint CLUSTER_WORDS = CLUSTER > 8 ? 4 : CLUSTER / 2;
// With many sums there are no registers for the next step's weights until most of this step's are used up.
const uint PREFETCH_SIDE = WINDOWED ? 0 : ROW_TILES * TOKEN_TILES >= 16 ? 1 : 0;

#include "ops/matmul/gemm_coopmat.glsl"
#include "ops/matmul/window.glsl"

uint row_in_subgroup(uint load) {
    return load * ROW_LANES + LANE / ROW_STRIDE % ROW_LANES;
}

uint loaded_row(uint load) {
    return first_row_of_subgroup() + row_in_subgroup(load);
}

uint unit_at(uint step, uint pass) {
    return unit_within_row(step * STEP_UNITS + pass * PARTS + LANE / PART_STRIDE % PARTS);
}

void load_weights(uint step) {
    if (WINDOWED) {
        load_window(step);
        return;
    }
    EACH_OF_4(i, ROW_LOADS, raw[i] = load_unit(rows[i], unit_at(step, 0), MATMUL.k))
}

Unit units[ROW_LOADS];
uvec4 words[ROW_LOADS][2]; // one side of each, as f16

void decode_row(uint load, uint step, uint pass) {
    const uint unit = unit_at(step, pass) % 8;
    if (WINDOWED) {
        raw[load] = load_unit(window_address(row_in_subgroup(load), rows[load], step), unit, MATMUL.k);
    }
    units[load] = decode_unit(raw[load], unit);
}

void decode_weights(uint step, uint pass) {
    EACH_OF_4(load, ROW_LOADS, decode_row(load, step, pass))
}

// A thread loads half a run of one part, for one side of the stage.
uint loaded_side() {
    return THREAD % TOKEN_SLOTS / SIDE_SLOTS;
}

uint loaded_part() {
    return THREAD % SIDE_SLOTS / 2;
}

void load_stage(uint step, uint first_side) {
    const uint side = first_side + loaded_side();
    load_activations(run_of(step * STEP_UNITS + side / 2 * PARTS + loaded_part(), side % 2), THREAD % 2);
}

// A word's place is split into the thread's share and a constant, which do not carry into each other.
void stage_activations(uint buffer_start) {
    const uint own = loaded_side() * 4 * SIDE_PITCH + THREAD % 2 * 4 * PARTS + loaded_part() * CLUSTER_WORDS;
    const uint own_slot = loaded_token(0) * LINE + own / 4;
    [[unroll]] for (uint i = 0; i < TOKEN_LOADS; i++) {
        if (loads_token(i)) {
            [[unroll]] for (uint word = 0; word < 4; word++) {
                const uint place = word / CLUSTER_WORDS * PARTS * CLUSTER_WORDS + word % CLUSTER_WORDS;
                const uint slot = buffer_start + i * TOKENS_AT_ONCE * LINE + place / 4;
                slots[own_slot + slot][own % 4 + place % 4] = activations[i][word];
            }
        }
    }
}

LeftTile make_tile(uint down, uint first_word) {
    LeftTile tile = LeftTile(0);
    [[unroll]] for (uint i = 0; i < ROWS_A_TILE * WORDS_A_TILE; i++) {
        const uint word = first_word + i % WORDS_A_TILE;
        const f16vec2 pair = unpackFloat2x16(words[down * ROWS_A_TILE + i / WORDS_A_TILE][word / 4][word % 4]);
        tile[2 * i] = pair.x;
        tile[2 * i + 1] = pair.y;
    }
    return tile;
}

// One tile's K of a side, from `word`. Each half of the run is dequantised when it is first needed.
void multiply_words(uint side, uint word, uint first_slot) {
    if (word == 0) {
        EACH_OF_4(i, ROW_LOADS, words[i][0] = dequantise_f16x8(units[i], 2 * side, factors[i], peaks[i]))
    }
    if (word == 4 / WORDS_A_TILE * WORDS_A_TILE) {
        EACH_OF_4(i, ROW_LOADS, words[i][1] = dequantise_f16x8(units[i], 2 * side + 1, factors[i], peaks[i]))
    }
    LeftTile weights[ROW_TILES];
    [[unroll]] for (uint down = 0; down < ROW_TILES; down++) {
        weights[down] = make_tile(down, word);
    }
    multiply_tiles(weights, first_slot + word * PARTS / 4, LINE);
}

void start_loads() {
    if (WINDOWED) {
        open_window();
    }
    load_weights(block.first_step);
    load_stage(block.first_step, 0);
}

void start_steps() {}

void multiply_side(uint step, uint next, uint pass, uint side) {
    const uint index = 2 * pass + side;
    const uint buffer_start = SIDE_BY_SIDE ? side * BUFFER_SLOTS : 0;
    if (index % STAGE_SIDES == 0) {
        stage_activations(buffer_start);
        load_stage(index + STAGE_SIDES < STEP_SIDES ? step : next, (index + STAGE_SIDES) % STEP_SIDES);
        if (index == (SIDE_BY_SIDE ? PREFETCH_SIDE : 0)) {
            load_weights(next);
        }
        barrier();
    }
    if (WINDOWED && side == 0) {
        decode_weights(step, pass);
    }
    EACH_OF_4(tile, 8 / WORDS_A_TILE,
              multiply_words(side, tile * WORDS_A_TILE, buffer_start + index % STAGE_SIDES * SIDE_PITCH))
}

void multiply_step(uint step, uint next) {
    if (WINDOWED) {
        stage_window();
    } else {
        decode_weights(step, 0);
    }
    multiply_side(step, next, 0, 0);
    multiply_side(step, next, 0, 1);
    for (uint pass = 1; pass < STEP_SIDES / 2; pass++) {
        multiply_side(step, next, pass, 0);
        multiply_side(step, next, pass, 1);
    }
    if (!SIDE_BY_SIDE) {
        barrier();
    }
}

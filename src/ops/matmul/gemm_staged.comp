#version 460
// GEMM on any device's cooperative matrices. Each step decodes STEP_UNITS units of every row into shared
// memory, beside the matching activations; the next step's loads are in flight while the subgroups multiply.
// Where registers are few, nothing is loaded ahead, and the sums are updated in place.
// Built again as gemm_staged_compact, with COMPACT defined.
#ifndef COMPACT
#define LOADS_STAY_IN_PLACE
#endif
#include "kernel/glsl/coopmat.glsl"
#include "ops/matmul/gemm.glsl"
#define SHARED_CODEBOOK
#define ACCEPTS_FLOAT_CODES
#include "kernel/formats/format.glsl"
#include "ops/matmul/dequantise_f16.glsl"

// A subgroup's share of the block, in tiles.
layout(constant_id = GEMM_ROW_TILES_CONSTANT) const uint ROW_TILES = 2;
layout(constant_id = GEMM_TOKEN_TILES_CONSTANT) const uint TOKEN_TILES = 2;

const uint TOKEN_SLOTS = STAGED_TOKEN_SLOTS(STEP_UNITS);
const uint LINE = GEMM_LINE(TOKEN_SLOTS);
const uint OPERAND_SLOTS = STAGED_OPERAND_SLOTS(BLOCK_ROWS, BLOCK_TOKENS, TOKEN_SLOTS); // the rows, then the tokens

// A thread loads the same unit of several rows.
const uint ROWS_AT_ONCE = THREADS / STEP_UNITS;
const uint ROW_LOADS = (BLOCK_ROWS + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE;

#include "ops/matmul/gemm_coopmat.glsl"

uint loaded_row(uint load) {
    return THREAD / STEP_UNITS + load * ROWS_AT_ONCE;
}

bool loads_row(uint load) {
    return BLOCK_ROWS % ROWS_AT_ONCE == 0 || loaded_row(load) < BLOCK_ROWS;
}

// The order of a unit's four slots in its line, chosen so that neighbouring threads store to different banks.
uint shuffle_slot(uint unit, uint slot) {
    return slot ^ (unit & 2u) ^ (unit >> 2 & 1u);
}

uint unit_at(uint step) {
    return unit_within_row(step * STEP_UNITS + THREAD % STEP_UNITS);
}

void load_row(uint load, uint step) {
    if (loads_row(load)) {
        raw[load] = load_unit(rows[load], unit_at(step), MATMUL.k);
    }
}

void load_step(uint step) {
    EACH_OF_4(load, ROW_LOADS, load_row(load, step))
    const uint unit = THREAD % TOKEN_SLOTS / 4, eighth = shuffle_slot(unit, THREAD % 4);
    load_activations(run_of(step * STEP_UNITS + unit, eighth / 2), eighth % 2);
}

void stage_row(uint load, uint step) {
    if (loads_row(load)) {
        const uint unit_in_step = THREAD % STEP_UNITS, first_slot = loaded_row(load) * LINE + 4 * unit_in_step;
        const Unit unit = decode_unit(raw[load], unit_at(step));
        EACH_OF_4(eighth, 4, slots[first_slot + shuffle_slot(unit_in_step, eighth)] =
                                 dequantise_f16x8(unit, eighth, factors[load], peaks[load]))
    }
}

void stage_rows(uint step) {
    EACH_OF_4(load, ROW_LOADS, stage_row(load, step))
}

void stage_tokens() {
    [[unroll]] for (uint i = 0; i < TOKEN_LOADS; i++) {
        if (loads_token(i)) {
            slots[(BLOCK_ROWS + loaded_token(i)) * LINE + THREAD % TOKEN_SLOTS] = activations[i];
        }
    }
}

// Unrolled, each tile's chain of sums takes a second set of registers in Intel's compiler.
#ifdef COMPACT
#define OVER_TILES [[dont_unroll]]
#else
#define OVER_TILES [[unroll]]
#endif

void multiply_staged() {
    OVER_TILES for (uint slot = 0; slot < TOKEN_SLOTS; slot += TILE_K / 8) {
        LeftTile weights[ROW_TILES];
        [[unroll]] for (uint down = 0; down < ROW_TILES; down++) {
            coopMatLoad(weights[down], slots, (first_row_of_subgroup() + down * TILE_M) * LINE + slot, LINE, ROW_MAJOR);
        }
        multiply_tiles(weights, BLOCK_ROWS * LINE + slot, LINE);
    }
}

#ifdef COMPACT
void start_loads() {}
void start_steps() {}

void multiply_step(uint step, uint next) {
    load_step(step);
    stage_tokens();
    stage_rows(step);
    barrier();
    multiply_staged();
    barrier();
}
#else
void start_loads() {
    load_step(block.first_step);
}

void start_steps() {
    stage_tokens();
    stage_rows(block.first_step);
}

// A step is loaded and staged within one turn of the loop. NVIDIA's compiler would copy what a turn leaves to the next.
void multiply_step(uint step, uint next) {
    barrier();
    load_step(next);
    multiply_staged();
    barrier();
    if (next != step) {
        stage_tokens();
        stage_rows(next);
    }
}
#endif

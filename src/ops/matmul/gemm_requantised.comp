#version 460
// GEMM on int8 cooperative matrices, with one scale for each row and each token in a step of 128 along K. The weights
// are requantised to that scale as they are staged. So a sum is scaled once for 128 products, whatever the format's
// own scales and offsets. That counts, since other instructions hardly overlap with those of the matrix units.
//
// Vulkan does not say which row and token an element of a tile belongs to, so the scales are loaded as tiles too,
// with a stride of 0. Only tiles of one type are sure to share a layout, so floats are kept as bits in tiles of integers.
// Built only for formats of blocks.
// Built optimised.
#include "kernel/glsl/coopmat.glsl"
#include "kernel/glsl/coopmat_int8.glsl"
#include "ops/matmul/gemm_int8.h"
#include "ops/matmul/gemm.glsl"
#define SHARED_CODEBOOK
#include "kernel/formats/format.glsl"
#include "ops/matmul/requantise.glsl"

// A subgroup's share of the block, in tiles.
layout(constant_id = GEMM_ROW_TILES_CONSTANT) const uint ROW_TILES = 2;
layout(constant_id = GEMM_TOKEN_TILES_CONSTANT) const uint TOKEN_TILES = 2;
layout(constant_id = INT8_PREFETCHES_CONSTANT) const bool PREFETCHES = true;
layout(constant_id = REQUANTISED_PASSES_CONSTANT) const uint PASSES = 1;
const uint SUBGROUP_ROWS = ROW_TILES * TILE_M, SUBGROUPS_DOWN = BLOCK_ROWS / SUBGROUP_ROWS;
const uint STEP_RUNS = 2 * STEP_UNITS;

// The rows' lines, the tokens' lines, the rows' scales and the tokens' scales. A line has the runs in the order of
// their units.
const uint RUN_SLOTS = TILED_RUN_SLOTS(TILE_K), LINE = TILED_LINE(STEP_UNITS, TILE_K);
const uint TOKEN_LINES = BLOCK_ROWS * LINE, ROW_SCALES = TOKEN_LINES + BLOCK_TOKENS * LINE;
const uint TOKEN_SCALES = ROW_SCALES + BLOCK_ROWS / 4;
const uint OPERAND_SLOTS = REQUANTISED_SLOTS(BLOCK_ROWS + BLOCK_TOKENS, TILE_K);
const uint RESULT_SLOTS = COOPMAT_RESULT_SLOTS(SUBGROUPS, TILE_N, SUBGROUP_ROWS);
shared uvec4 slots[OPERAND_SLOTS > RESULT_SLOTS ? OPERAND_SLOTS : RESULT_SLOTS];
shared uint result_columns[ROUTED ? BLOCK_TOKENS : 1];

// A thread loads the same unit of several rows, the same run of several tokens, and the scales of some.
const uint ROWS_AT_ONCE = THREADS / STEP_UNITS, ROW_LOADS = (BLOCK_ROWS + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE;
const uint TOKENS_AT_ONCE = THREADS / STEP_RUNS, TOKEN_LOADS = (BLOCK_TOKENS + TOKENS_AT_ONCE - 1) / TOKENS_AT_ONCE;
const uint SCALE_LOADS = (BLOCK_TOKENS + THREADS - 1) / THREADS;
#define OWN_ROW (THREAD / STEP_UNITS)
#define OWN_UNIT (THREAD % STEP_UNITS)
#define OWN_TOKEN (THREAD / STEP_RUNS)
#define OWN_RUN (THREAD % STEP_RUNS)

// Subgroups that are neighbours across take neighbouring tiles, so that a block's few tokens are shared out.
#define FIRST_ROW (SUBGROUP % SUBGROUPS_DOWN * SUBGROUP_ROWS)
#define FIRST_TOKEN (SUBGROUP / SUBGROUPS_DOWN * TILE_N)
const uint TOKENS_APART = BLOCK_TOKENS / TOKEN_TILES;

#define FOR(index, count) [[unroll]] for (uint index = 0; index < (count); index++)

Block block;
u64 rows[ROW_LOADS];
Raw raw[ROW_LOADS];
uint run_offsets[TOKEN_LOADS], scale_offsets[SCALE_LOADS];
uvec4 loaded_runs[TOKEN_LOADS];
uint loaded_scales[SCALE_LOADS];
IntegerTile sums[ROW_TILES][TOKEN_TILES];

bool loads_row(uint load) {
    return BLOCK_ROWS % ROWS_AT_ONCE == 0 || OWN_ROW + load * ROWS_AT_ONCE < BLOCK_ROWS;
}

// Routed blocks are mostly empty. What is left in an unused token's line reaches only its own results.
bool loads_token(uint load) {
    const uint token = OWN_TOKEN + load * TOKENS_AT_ONCE;
    return ROUTED ? token < block.count : BLOCK_TOKENS % TOKENS_AT_ONCE == 0 || token < BLOCK_TOKENS;
}

bool loads_scale(uint load) {
    return BLOCK_TOKENS % THREADS == 0 || THREAD + load * THREADS < BLOCK_TOKENS;
}

// Blocks past the end of a row repeat its last unit, and meet the zeros that pad the activations.
uint unit_at(uint step) {
    const uint unit = step * STEP_UNITS + OWN_UNIT;
    return BLOCK_UNITS >= STEP_UNITS ? unit : min(unit, MATMUL.k / 32 - 1);
}

void open_rows(uint first_row) {
    FOR(i, ROW_LOADS) {
        rows[i] = weights_row(block.matrix, first_row + OWN_ROW + i * ROWS_AT_ONCE);
    }
}

void open_columns() {
    FOR(i, TOKEN_LOADS) {
        const uint column = result_column_of(block, OWN_TOKEN + i * TOKENS_AT_ONCE);
        run_offsets[i] = column_offset_of(column) + 16 * run_of(OWN_RUN / 2, OWN_RUN % 2);
    }
    FOR(i, SCALE_LOADS) {
        const uint column = result_column_of(block, THREAD + i * THREADS);
        scale_offsets[i] = column_offset_of(column) + MATMUL.padded_k;
        if (ROUTED && loads_scale(i)) {
            result_columns[THREAD + i * THREADS] = column;
        }
    }
}

void load_step(uint step) {
    const u64 columns = MATMUL.input_columns + step * INT8_128_GROUP;
    FOR(i, TOKEN_LOADS) {
        if (loads_token(i)) {
            loaded_runs[i] = load_u32x4(columns + run_offsets[i]);
        }
    }
    FOR(i, SCALE_LOADS) {
        if (loads_scale(i)) {
            loaded_scales[i] = load_u32(MATMUL.input_columns + (scale_offsets[i] + 4 * step));
        }
    }
    FOR(i, ROW_LOADS) {
        if (loads_row(i)) {
            raw[i] = load_unit(rows[i], unit_at(step), MATMUL.k);
        }
    }
}

void stage_run(uint slot, uvec4 codes) {
    slots[slot] = codes;
    if (RUN_SLOTS == 2) {
        slots[slot + 1] = codes.zwxy;
    }
}

void stage_row(uint load, uint step) {
    const Unit unit = decode_unit(raw[load], unit_at(step));
    const uint bound = bound_of_group(unit);
    const uint slot = OWN_ROW * LINE + 2 * RUN_SLOTS * OWN_UNIT + load * (ROWS_AT_ONCE * LINE);
    stage_run(slot, requantise(unit, 0, bound));
    stage_run(slot + RUN_SLOTS, requantise(unit, 1, bound));
    if (OWN_UNIT == 0) {
        slots[OWN_ROW / 4 + (ROW_SCALES + load * (ROWS_AT_ONCE / 4))][OWN_ROW % 4] = floatBitsToUint(requantised_scale(bound));
    }
}

void stage_step(uint step) {
    FOR(i, TOKEN_LOADS) {
        if (loads_token(i)) {
            stage_run(OWN_TOKEN * LINE + RUN_SLOTS * OWN_RUN + (TOKEN_LINES + i * TOKENS_AT_ONCE * LINE), loaded_runs[i]);
        }
    }
    FOR(i, SCALE_LOADS) {
        if (loads_scale(i)) {
            slots[THREAD / 4 + (TOKEN_SCALES + i * (THREADS / 4))][THREAD % 4] = loaded_scales[i];
        }
    }
    FOR(i, ROW_LOADS) {
        if (loads_row(i)) {
            stage_row(i, step);
        }
    }
}

const uint STEP_TILES = INT8_128_GROUP / TILE_K, TILE_SLOTS = (TILE_K + 15) / 16;
LeftByteTile row_codes[ROW_TILES][STEP_TILES];
IntegerTile row_scales[ROW_TILES];

void read_rows() {
    FOR(down, ROW_TILES) {
        FOR(i, STEP_TILES) {
            coopMatLoad(row_codes[down][i], slots, FIRST_ROW * LINE + (down * TILE_M * LINE + i * TILE_SLOTS), LINE, ROW_MAJOR);
        }
        coopMatLoad(row_scales[down], slots, FIRST_ROW / 4 + (ROW_SCALES + down * TILE_M / 4), 0, COLUMN_MAJOR);
    }
}

void multiply_tokens(uint across) {
    const uint token = across * TOKENS_APART;
    if (ROUTED && across > 0 && FIRST_TOKEN + token >= block.count) {
        return;
    }
    IntegerTile products[ROW_TILES], token_scales;
    FOR(down, ROW_TILES) {
        products[down] = IntegerTile(floatBitsToInt(INT8_SUM_BIAS));
    }
    FOR(i, STEP_TILES) {
        RightByteTile codes;
        coopMatLoad(codes, slots, FIRST_TOKEN * LINE + (TOKEN_LINES + token * LINE + i * TILE_SLOTS), LINE, COLUMN_MAJOR);
        FOR(down, ROW_TILES) {
            products[down] = coopMatMulAdd(row_codes[down][i], codes, products[down]);
        }
    }
    coopMatLoad(token_scales, slots, FIRST_TOKEN / 4 + (TOKEN_SCALES + token / 4), 0, ROW_MAJOR);
    FOR(down, ROW_TILES) FOR(i, token_scales.length()) {
        sums[down][across][i] = floatBitsToInt(add_group(intBitsToFloat(sums[down][across][i]), products[down][i],
                                                         intBitsToFloat(row_scales[down][i]), intBitsToFloat(token_scales[i])));
    }
}

// Through shared memory, where an element's row and token are known. The epilogue may be large, so it is compiled
// once, and the sums move up to it.
void store_sums() {
    const uint VEC4S = SUBGROUP_ROWS / 4, RESULT_LINE = GEMM_LINE(VEC4S);
    const uint base = SUBGROUP * TILE_N * RESULT_LINE;
    [[dont_unroll]] for (uint first_token = 0; first_token < block.count; first_token += TOKENS_APART) {
        FOR(down, ROW_TILES) {
            coopMatStore(sums[down][0], slots, base + down * TILE_M / 4, RESULT_LINE, COLUMN_MAJOR);
            [[unroll]] for (uint next = 1; next < TOKEN_TILES; next++) {
                sums[down][next - 1] = sums[down][next];
            }
        }
        subgroup_shared_barrier();
        [[unroll]] for (uint first = 0; first < TILE_N * VEC4S; first += SUBGROUP_SIZE) {
            const uint line = (first + LANE) / VEC4S, place = (first + LANE) % VEC4S;
            const uint token = FIRST_TOKEN + first_token + line;
            if (line < TILE_N && token < block.count) {
                store_vec4(block, ROUTED ? result_columns[token] : block.first + token, block.first_row + FIRST_ROW + 4 * place,
                           uintBitsToFloat(slots[base + line * RESULT_LINE + place]));
            }
        }
        subgroup_shared_barrier();
    }
}

// A pass's last step starts the loads of the next pass.
void sum_over_k(bool is_last_pass) {
    FOR(down, ROW_TILES) {
        FOR(across, TOKEN_TILES) {
            sums[down][across] = IntegerTile(0);
        }
    }
    [[dont_unroll]] for (uint step = block.first_step; step < block.end_step; step++) {
        if (!PREFETCHES) {
            load_step(step);
        }
        stage_step(step);
        const bool is_last = step + 1 == block.end_step;
        if (PASSES > 1 && is_last && !is_last_pass) {
            open_rows(block.first_row + BLOCK_ROWS);
        }
        if (PREFETCHES) {
            load_step(!is_last ? step + 1 : PASSES > 1 ? block.first_step : step);
        }
        barrier();
        read_rows();
        EACH_OF_4(across, TOKEN_TILES, multiply_tokens(across))
        barrier();
    }
}

void main() {
    block = locate_block();
    block.first_row *= PASSES;
    if (block.count == 0) {
        return;
    }
    open_rows(block.first_row);
    open_columns();
    if (PREFETCHES && block.first_step < block.end_step) {
        load_step(block.first_step);
    }
    if (CODEBOOK_WORDS > 0) {
        share_codebook();
    }
    [[dont_unroll]] for (uint pass = 0; pass < PASSES; pass++) {
        barrier();
        sum_over_k(pass + 1 == PASSES);
        store_sums();
        block.first_row += BLOCK_ROWS;
    }
}

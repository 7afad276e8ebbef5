#version 460
// GEMM on int8 cooperative matrices. Vulkan does not say which row and token an element of a tile belongs to, so
// the factors are loaded as tiles too, with a stride of 0. Only tiles of one type are sure to share a layout, so
// every float here is kept as its bits in a tile of integers.
// Built only for formats of blocks.
#include "kernel/glsl/coopmat.glsl"
#include "kernel/glsl/coopmat_int8.glsl"
#include "ops/matmul/gemm_int8.h"
#include "ops/matmul/gemm.glsl"
#define SHARED_CODEBOOK
#include "kernel/formats/format.glsl"

// A subgroup's share of the block, in tiles.
layout(constant_id = GEMM_ROW_TILES_CONSTANT) const uint ROW_TILES = 2;
layout(constant_id = GEMM_TOKEN_TILES_CONSTANT) const uint TOKEN_TILES = 2;
const uint SUBGROUP_ROWS = ROW_TILES * TILE_M;
const uint SUBGROUPS_DOWN = BLOCK_ROWS / SUBGROUP_ROWS;

const uint RUN_SLOTS = TILED_RUN_SLOTS(TILE_K), LINE = TILED_LINE(STEP_UNITS, TILE_K);
const uint ROW_CODE_SLOTS = BLOCK_ROWS * LINE, TOKEN_CODE_SLOTS = BLOCK_TOKENS * LINE;
const uint RESULT_SLOTS = COOPMAT_RESULT_SLOTS(SUBGROUPS, TILE_N, SUBGROUP_ROWS);

#include "ops/matmul/gemm_int8.glsl"

const uint GROUP_TILES = 16 * GROUP_RUNS / TILE_K, TILE_SLOTS = (TILE_K + 15) / 16;

IntegerTile sums[ROW_TILES][TOKEN_TILES];
LeftByteTile row_codes[ROW_TILES][GROUP_TILES];
IntegerTile row_scales[ROW_TILES], row_offsets[ROW_TILES];

// Subgroups that are neighbours across take neighbouring tiles, so that a routed block's few tokens are shared out.
#define FIRST_ROW (SUBGROUP % SUBGROUPS_DOWN * SUBGROUP_ROWS)
#define FIRST_TOKEN (SUBGROUP / SUBGROUPS_DOWN * TILE_N)
const uint TOKENS_APART = BLOCK_TOKENS / TOKEN_TILES;

uint row_slot(uint run, uint row) {
    return row * LINE + run * RUN_SLOTS;
}

uint token_slot(uint run, uint token) {
    return row_slot(run, token);
}

void stage_run(uint slot, uvec4 codes) {
    slots[slot] = codes;
    if (RUN_SLOTS == 2) {
        slots[slot + 1] = codes.zwxy;
    }
}

void clear_sums() {
    [[unroll]] for (uint down = 0; down < ROW_TILES; down++) {
        [[unroll]] for (uint across = 0; across < TOKEN_TILES; across++) {
            sums[down][across] = IntegerTile(0);
        }
    }
}

void read_rows(uint base, uint group, uint down) {
    const uint codes = base + row_slot(group * GROUP_RUNS, FIRST_ROW), factors = base + (group * BLOCK_ROWS + FIRST_ROW) / 4;
    [[unroll]] for (uint i = 0; i < GROUP_TILES; i++) {
        coopMatLoad(row_codes[down][i], slots, codes + (down * TILE_M * LINE + i * TILE_SLOTS), LINE, ROW_MAJOR);
    }
    coopMatLoad(row_scales[down], slots, factors + (ROW_SCALES + down * TILE_M / 4), 0, COLUMN_MAJOR);
#ifdef HAS_OFFSETS
    coopMatLoad(row_offsets[down], slots, factors + (ROW_OFFSETS + down * TILE_M / 4), 0, COLUMN_MAJOR);
#endif
}

RightByteTile token_codes[GROUP_TILES];
IntegerTile token_scales, token_sums;

void multiply_tile(uint down, uint across) {
    IntegerTile products = IntegerTile(floatBitsToInt(INT8_SUM_BIAS));
    [[unroll]] for (uint i = 0; i < GROUP_TILES; i++) {
        products = coopMatMulAdd(row_codes[down][i], token_codes[i], products);
    }
    [[unroll]] for (uint i = 0; i < products.length(); i++) {
        float sum = add_group(intBitsToFloat(sums[down][across][i]), products[i], intBitsToFloat(row_scales[down][i]),
                              intBitsToFloat(token_scales[i]));
#ifdef HAS_OFFSETS
        sum = fma(intBitsToFloat(row_offsets[down][i]), -intBitsToFloat(token_sums[i]), sum);
#endif
        sums[down][across][i] = floatBitsToInt(sum);
    }
}

void multiply_tokens(uint base, uint group, uint across) {
    const uint token = across * TOKENS_APART;
    if (ROUTED && across > 0 && FIRST_TOKEN + token >= block.count) {
        return;
    }
    const uint codes = base + token_slot(group * GROUP_RUNS, FIRST_TOKEN), factors = base + FIRST_TOKEN / 4;
    [[unroll]] for (uint i = 0; i < GROUP_TILES; i++) {
        coopMatLoad(token_codes[i], slots, codes + (TOKEN_CODES + token * LINE + i * TILE_SLOTS), LINE, COLUMN_MAJOR);
    }
    const uint unit = group * GROUP_RUNS / 2;
    coopMatLoad(token_scales, slots, factors + unit * (BLOCK_TOKENS / 4) + (TOKEN_SCALES + token / 4), 0, ROW_MAJOR);
#ifdef HAS_OFFSETS
    coopMatLoad(token_sums, slots, factors + group * (BLOCK_TOKENS / 4) + (TOKEN_SUMS + token / 4), 0, ROW_MAJOR);
#endif
    EACH_OF_4(down, ROW_TILES, multiply_tile(down, across))
}

void multiply_step(uint base) {
    [[dont_unroll]] for (uint group = 0; group < STEP_GROUPS; group++) {
        EACH_OF_4(down, ROW_TILES, read_rows(base, group, down))
        EACH_OF_4(across, TOKEN_TILES, multiply_tokens(base, group, across))
    }
}

// Through shared memory, where an element's row and token are known. The epilogue may be large, so it is compiled
// once, and the sums move up to it.
void store_sums() {
    const uint VEC4S = SUBGROUP_ROWS / 4, RESULT_LINE = GEMM_LINE(VEC4S);
    const uint base = SUBGROUP * TILE_N * RESULT_LINE;
    [[dont_unroll]] for (uint across = 0; across < TOKEN_TILES; across++) {
        barrier();
        [[unroll]] for (uint down = 0; down < ROW_TILES; down++) {
            coopMatStore(sums[down][0], slots, base + down * TILE_M / 4, RESULT_LINE, COLUMN_MAJOR);
            [[unroll]] for (uint next = 1; next < TOKEN_TILES; next++) {
                sums[down][next - 1] = sums[down][next];
            }
        }
        barrier();
        [[dont_unroll]] for (uint first = 0; first < TILE_N * VEC4S; first += SUBGROUP_SIZE) {
            const uint line = (first + LANE) / VEC4S, place = (first + LANE) % VEC4S;
            const uint token = FIRST_TOKEN + across * TOKENS_APART + line;
            if (line < TILE_N && token < block.count) {
                const uint column = result_column_of(block, token);
                store_vec4(block, column, block.first_row + FIRST_ROW + 4 * place,
                           uintBitsToFloat(slots[base + line * RESULT_LINE + place]) * column_scale_of(column));
            }
        }
    }
}

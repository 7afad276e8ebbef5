// The arguments, constants and shared memory of the GEMM kernels.
#ifndef SCORIA_MATMUL_GEMM_H
#define SCORIA_MATMUL_GEMM_H

#include "ops/matmul/arguments.h"
#include "ops/matmul/epilogue.h"
#include "ops/matmul/prologue.h"

#define GEMM_BLOCK_ROWS_CONSTANT 4
#define GEMM_BLOCK_TOKENS_CONSTANT 5
#define GEMM_STEP_UNITS_CONSTANT 6
// The columns of the result, and of the epilogue's operands, start at multiples of 16 bytes.
#define GEMM_WIDE_RESULT_CONSTANT 14
// With a gate, the kernel sees one matrix of twice as many rows: each of the weights' is followed by the
// gate's.
#define GEMM_HAS_GATE_CONSTANT 18
// The gate's GLU, in the kernel that runs the epilogue; else NO_GLU.
#define GEMM_GLU_CONSTANT 29
// The width of the loads of blocks that are not aligned; see formats/unit.glsl.
#define GEMM_VECTOR_BYTES_CONSTANT 30

// Of both kernels on cooperative matrices.
#define GEMM_ROW_TILES_CONSTANT 7
#define GEMM_TOKEN_TILES_CONSTANT 8

// Of gemm_direct.comp. The first five are the fields of struct tile_layout.
#define GEMM_PARTS_CONSTANT 9
#define GEMM_PART_STRIDE_CONSTANT 10
#define GEMM_ROW_LANES_CONSTANT 11
#define GEMM_ROW_STRIDE_CONSTANT 12
#define GEMM_CLUSTER_CONSTANT 13
#define GEMM_WINDOWED_CONSTANT 16
#define GEMM_SIDE_BY_SIDE_CONSTANT 17

// Shared memory is counted in slots of 16 bytes. A line holds one step of a row or a token, and has an odd
// length, which keeps neighbouring lines in different banks.
#define GEMM_LINE(slots) ((slots) + 1)
#define PORTABLE_LINE GEMM_LINE(8)
#define STAGED_TOKEN_SLOTS(step_units) (4 * (step_units))
#define STAGED_OPERAND_SLOTS(rows, tokens, token_slots) (((rows) + (tokens)) * GEMM_LINE(token_slots))
#define DIRECT_TOKEN_SLOTS(side_by_side, parts, step_units) ((side_by_side) ? 2 * (parts) : 4 * (step_units))
// The direct kernel stores single words, for several sides at once. A gap after each keeps those in different
// banks.
#define DIRECT_SIDE_GAP 2
#define DIRECT_LINE(parts, token_slots) \
    GEMM_LINE((token_slots) + ((token_slots) / (2 * (parts)) - 1) * DIRECT_SIDE_GAP)
#define DIRECT_OPERAND_SLOTS(side_by_side, parts, tokens, token_slots) \
    (((side_by_side) ? 2 : 1) * (tokens) * DIRECT_LINE(parts, token_slots))
// The results pass through the same slots as the operands.
#define COOPMAT_RESULT_SLOTS(subgroups, tile_n, subgroup_rows) \
    ((subgroups) * (tile_n) * GEMM_LINE((subgroup_rows) / 4))
// Beside the slots lie a column and a scale for each token, a peak for each row, and a flag.
#define COOPMAT_OTHER_BYTES(rows, tokens) (8 * (tokens) + 4 * (rows) + 32)
// A window holds one step of each row, and the slack before it that the row's alignment leaves.
#define BLOCK_ALIGNMENT(block_bytes) (((block_bytes) | 16) & (~((block_bytes) | 16) + 1))
#define WINDOW_ROW_SLOTS(step_bytes, alignment) (((step_bytes) + 16 - (alignment) + 15) / 16)
#define WINDOW_SLOTS(rows, row_slots) ((rows) * (row_slots) + 1)

// A dense GEMM goes through all the rows for a band of about this many tokens before the next, so that their
// columns stay in a cache. The grid's x counts a band's blocks of tokens, and its y the blocks of rows of
// each band in turn.
#define GEMM_BAND_TOKENS 1024
#define GEMM_BAND_BLOCKS(block_tokens) (GEMM_BAND_TOKENS / (block_tokens))

SHARED_STRUCT(gemm_arguments) {
    matmul_arguments matmul;
    u64 split_stride;  // between the partial sums of split-K
    u64 tiles;         // if routed; see routing.h
    u64 gate_distance; // from the weights to the gate's
    u32 pairs_offset;  // from the tiles
    u32 split_k;
    u32 row_bytes;
    u32 f16x2_of_1152; // see dequantise_f16.glsl
    f32 sum_bias;      // INT8_SUM_BIAS. A compiler may add a literal last, with an instruction of its own
    u32 padding;
    epilogue_arguments epilogue;
};

SHARED_STRUCT(split_k_reduce_arguments) {
    u64 partial_sums, split_stride;
    u64 result;
    u32 m, split_k; // m counts the gate's rows too
    epilogue_arguments epilogue;
};

#endif

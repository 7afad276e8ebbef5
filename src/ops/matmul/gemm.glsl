// The start of every GEMM kernel: the block of results that a workgroup computes, and how it stores them.
#include "ops/matmul/gemm.h"
#include "ops/matmul/routing.h"
#define ARGUMENTS gemm_arguments
#include "ops/matmul/matmul.glsl"
#include "ops/matmul/gemm_store.glsl"

layout(constant_id = GEMM_BLOCK_ROWS_CONSTANT) const uint BLOCK_ROWS = 64;
layout(constant_id = GEMM_BLOCK_TOKENS_CONSTANT) const uint BLOCK_TOKENS = 32;
layout(constant_id = GEMM_STEP_UNITS_CONSTANT) const uint STEP_UNITS = 1; // of each row, in one step over K
layout(constant_id = GEMM_HAS_GATE_CONSTANT) const bool HAS_GATE = false;
layout(constant_id = GEMM_VECTOR_BYTES_CONSTANT) const uint GEMM_VECTOR_BYTES = 4;
#define VECTOR_BYTES GEMM_VECTOR_BYTES

// These run `statement` for each i below `count`, a constant from 1 to 4, or to 8. For large bodies that index
// registers: drivers ignore [[unroll]] past some size, and the registers then become memory.
// i is below `count` in the dead copies too: drivers compile those, and RADV crashes on an index out of range.
#define UNROLLED_COPY(n, i, count, statement) \
    if (n < (count)) { uint i = n % (count); statement; }
#define EACH_OF_4(i, count, statement) \
    UNROLLED_COPY(0, i, count, statement) UNROLLED_COPY(1, i, count, statement) \
    UNROLLED_COPY(2, i, count, statement) UNROLLED_COPY(3, i, count, statement)
#define EACH_OF_8(i, count, statement) \
    EACH_OF_4(i, count, statement) \
    UNROLLED_COPY(4, i, count, statement) UNROLLED_COPY(5, i, count, statement) \
    UNROLLED_COPY(6, i, count, statement) UNROLLED_COPY(7, i, count, statement)

struct Block {
    u64 matrix;
    uint expert, first_row;
    uint first, count; // of its result columns or, if routed, of its places in the sorted pairs
    uint split, first_step, end_step;
};

// A count of 0 means that there is nothing to do. Without steps, the result is zero.
Block locate_block() {
    Block block;
    const uint steps = divide_up(MATMUL.k, 32 * STEP_UNITS);
    if (ROUTED) {
        const uvec4 tile = load_u32x4(args.tiles + u64(COLUMN_BLOCK) * ROUTING_TILE_BYTES);
        block.first_row = ROW_BLOCK * BLOCK_ROWS;
        block.matrix = matrix_of_expert(tile.x);
        block.expert = tile.x < MATMUL.matrices ? tile.x : NO_EXPERT;
        block.first = tile.y;
        block.count = tile.z;
        block.split = block.first_step = 0;
        block.end_step = tile.x < MATMUL.matrices ? steps : 0;
    } else {
        const uint group = GROUP.z / args.split_k, steps_a_split = divide_up(steps, args.split_k);
        const uint row_blocks = divide_up(MATMUL.m, BLOCK_ROWS);
        const uint first_token = (ROW_BLOCK / row_blocks * GEMM_BAND_BLOCKS(BLOCK_TOKENS) + COLUMN_BLOCK) * BLOCK_TOKENS;
        block.first_row = ROW_BLOCK % row_blocks * BLOCK_ROWS;
        block.matrix = matrix_of_group(group);
        block.expert = NO_EXPERT;
        block.first = group * MATMUL.tokens + first_token;
        block.count = min(BLOCK_TOKENS, MATMUL.tokens - min(first_token, MATMUL.tokens));
        block.split = GROUP.z % args.split_k;
        block.first_step = block.split * steps_a_split;
        block.end_step = min(block.first_step + steps_a_split, steps);
    }
    return block;
}

u64 weights_row(u64 matrix, uint row) {
    if (!HAS_GATE) {
        return row_of(matrix, row);
    }
    return matrix + (row % 2 == 0 ? 0 : args.gate_distance) + min(row, MATMUL.m - 1) / 2 * MATMUL.row_stride;
}

// Tokens past the block's count repeat its last one.
uint result_column_of(Block block, uint token) {
    const uint place = block.first + min(token, block.count - 1);
    return ROUTED ? load_u32(args.tiles + args.pairs_offset + u64(place) * 4) : place;
}

// The offset is into the converted input, which is smaller than 4 GiB.
uint column_offset_of(uint result_column) {
    return input_column_of(result_column) * MATMUL.input_stride;
}

// `row` is a multiple of 4. With split-K the epilogue is empty, and the partial sums go to a temporary.
void store_vec4(Block block, uint column, uint row, vec4 sums) {
    store_sums_at(MATMUL.result + block.split * args.split_stride, MATMUL.m, column, row, block.expert, sums);
}

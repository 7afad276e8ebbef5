// The start of the GEMV and GEMM kernels, after their header and `#define ARGUMENTS`: where the operands are.
#include "kernel/glsl/kernel.glsl"
#include "ops/matmul/epilogue.glsl"

#define MATMUL args.matmul

layout(constant_id = ROUTED_CONSTANT) const bool ROUTED = false;

// Neighbouring workgroups share the operand that is worth finding in the cache: the weights, unless routed.
#define ROW_BLOCK (ROUTED ? GROUP.x : GROUP.y)
#define COLUMN_BLOCK (ROUTED ? GROUP.y : GROUP.x)
#define CODEBOOK MATMUL.codebook

u64 matrix_of_group(uint group) {
    if (MATMUL.matrix_repeat == 0) {
        return MATMUL.weights;
    }
    group += MATMUL.first_group;
    return MATMUL.weights + group % MATMUL.matrices * MATMUL.matrix_stride[0] +
           group / MATMUL.matrices / MATMUL.matrix_repeat * MATMUL.matrix_stride[1];
}

u64 matrix_of_expert(uint expert) {
    return MATMUL.weights + expert * MATMUL.matrix_stride[0];
}

// Rows past the end repeat the last one; their results are not stored.
u64 row_of(u64 matrix, uint row) {
    return matrix + min(row, MATMUL.m - 1) * MATMUL.row_stride;
}

uint input_column_of(uint result_column) {
    if (!ROUTED || MATMUL.input_slots == MATMUL.used) {
        return result_column;
    }
    return result_column % MATMUL.input_slots + result_column / MATMUL.used * MATMUL.input_slots;
}

u64 result_address(uint column, uint row) {
    return MATMUL.result + (u64(column) * MATMUL.m + row) * 4;
}

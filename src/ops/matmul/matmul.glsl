// The start of every matrix-product kernel: where its operands are.
#include "ops/matmul/arguments.h"
#define ARGUMENTS matmul_arguments
#include "kernel/glsl/kernel.glsl"

layout(constant_id = ROUTED_CONSTANT) const bool ROUTED = false;
layout(constant_id = WIDE_RESULT_CONSTANT) const bool WIDE_RESULT = false;

// Neighbouring workgroups share the operand that is worth finding in the cache: the weights, unless routed.
#define ROW_BLOCK (ROUTED ? GROUP.x : GROUP.y)
#define COLUMN_BLOCK (ROUTED ? GROUP.y : GROUP.x)
#define CODEBOOK args.codebook

u64 matrix_of_group(uint group) {
    if (args.matrix_repeat == 0) {
        return args.weights;
    }
    group += args.first_group;
    return args.weights + group % args.matrices * args.matrix_stride[0] +
           group / args.matrices / args.matrix_repeat * args.matrix_stride[1];
}

u64 matrix_of_expert(uint expert) {
    return args.weights + expert * args.matrix_stride[0];
}

// Rows past the end repeat the last one; their results are not stored.
u64 row_of(u64 matrix, uint row) {
    return matrix + min(row, args.m - 1) * args.row_stride;
}

uint input_column_of(uint result_column) {
    if (!ROUTED || args.input_slots == args.used) {
        return result_column;
    }
    return result_column % args.input_slots + result_column / args.used * args.input_slots;
}

u64 result_address(uint split, uint column, uint row) {
    return args.result + split * args.split_stride + (u64(column) * args.m + row) * 4;
}

u64 addend_address(uint column, uint row) {
    return args.addend + column * args.addend_stride + u64(row) * 4;
}

void store_result(uint split, uint column, uint row, float value) {
    if (row < args.m) {
        precise float sum = args.addend == 0 ? value : value + load_f32(addend_address(column, row));
        store_f32(result_address(split, column, row), sum);
    }
}

// `row` is a multiple of 4.
void store_result_quad(uint split, uint column, uint row, vec4 values) {
    if (!WIDE_RESULT) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            store_result(split, column, row + i, values[i]);
        }
    } else if (row < args.m) {
        if (args.addend != 0) {
            values += load_f32x4(addend_address(column, row));
        }
        store_f32x4(result_address(split, column, row), values);
    }
}

// The arguments and constants that the GEMV and GEMM kernels share. matmul.h explains the terms.
#ifndef SCORIA_MATMUL_ARGUMENTS_H
#define SCORIA_MATMUL_ARGUMENTS_H

#include "kernel/arguments.h"

// Converted columns of the input are padded with zeros to a multiple of this many elements.
#define INPUT_PADDING 256

// Constants 0 to 2 are those of kernel/glsl/coopmat.glsl, and 15 and 19 those of the weight formats.
#define ROUTED_CONSTANT 3

SHARED_STRUCT(matmul_arguments) {
    u64 weights, row_stride, matrix_stride[2];
    u64 codebook;
    u64 input_columns; // in the type that the kernel takes
    u64 result;        // packed columns of `m` floats
    u32 input_stride;
    u32 m, k, padded_k;
    u32 matrices; // in dimension 2 of the weights; if routed, the experts

    // If not routed, each group of `tokens` neighbouring columns shares a matrix.
    u32 tokens, first_group, matrix_repeat;

    // If routed, the pair (slot, token) is result column slot + used * token, and takes input column
    // slot % input_slots + input_slots * token.
    u32 used, input_slots;
};

#endif

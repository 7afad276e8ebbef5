// Runs the prologue on the input, and converts it to packed, padded columns of the type that a kernel takes:
//   INPUT_F32      f32[padded_k]
//   INPUT_INT8     i8[padded_k], then for each run of 16 its scale and its sum, as two f32
//   INPUT_INT8_32  the same, but two runs share a scale. Each 32 have four f32: scale, sum, sum, and the
//                  column's scale
//   INPUT_F16      f16[padded_k], each four in the order 0, 2, 1, 3, then the column's scale as an f32
#ifndef SCORIA_MATMUL_CONVERT_INPUT_H
#define SCORIA_MATMUL_CONVERT_INPUT_H

#include "ops/matmul/prologue.h"

#define CONVERT_SOURCE_TYPE_CONSTANT 0
#define CONVERT_WIDE_CONSTANT 1
#define CONVERT_TO_INT8_CONSTANT 2

SHARED_STRUCT(convert_input_arguments) {
    strided values, gates;
    prologue_arguments prologue;
    u64 columns, column_stride;
    u32 k, padded_k;
    u32 extent[2]; // of the values' dimensions 1 and 2
    u32 first_column;
    u32 padding;
};

#endif

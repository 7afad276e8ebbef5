// Runs the prologue on the input, and converts it to packed, padded columns of the type that a kernel takes:
//   INPUT_F32      f32[padded_k]
//   INPUT_INT8     the first run of every unit of the weights (formats/format.glsl) as i8, then every
//                  second run, then for each unit four f32: the scale and the sum of each run. So
//                  neighbouring lanes read neighbouring bytes
//   INPUT_INT8_32  i8[padded_k], then for each 32 four f32: their scale, the sum of each run of 16, and the
//                  column's scale
//   INPUT_F16      f16[padded_k], each four in the order 0, 2, 1, 3, then the column's scale as an f32
#ifndef SCORIA_MATMUL_CONVERT_INPUT_H
#define SCORIA_MATMUL_CONVERT_INPUT_H

#include "ops/matmul/prologue.h"

#define CONVERT_SOURCE_TYPE_CONSTANT 0
#define CONVERT_WIDE_CONSTANT 1
#define CONVERT_RUN_DISTANCE_CONSTANT 2 // of the weights; 0 for INPUT_F32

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

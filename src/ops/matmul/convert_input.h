// Turns activations into packed, padded columns of the form that a product kernel takes:
//   floats  f32[padded_k]
//   bytes   i8[padded_k], then for each run of 16 its scale and its sum, as two f32
//   halves  f16[padded_k], each four in the order 0, 2, 1, 3, then the column's scale as an f32
#ifndef SCORIA_MATMUL_CONVERT_INPUT_H
#define SCORIA_MATMUL_CONVERT_INPUT_H

#include "ops/matmul/prologue.h"

SHARED_STRUCT(convert_input_arguments) {
    strided values, gates;
    prologue_parameters prologue;
    u64 columns, column_stride;
    u32 k, padded_k;
    u32 extent[2]; // of the values' dimensions 1 and 2
    u32 first_column;
    u32 padding;
};

#endif

// Turns activations into packed, padded columns of the form that a product kernel takes:
//   floats  f32[padded_depth]
//   bytes   i8[padded_depth], then for each run of 16 its scale and its sum, as two f32
//   halves  f16[padded_depth], each four in the order 0, 2, 1, 3, then the column's scale as an f32
#ifndef SCORIA_OPS_PREPARE_H
#define SCORIA_OPS_PREPARE_H

#include "ops/matmul/feed.h"

SHARED_STRUCT(prepare_arguments) {
    strided values, gates;
    feed_parameters feed;
    u64 columns, column_stride;
    u32 depth, padded_depth;
    u32 extent[2]; // of the values' dimensions 1 and 2
    u32 first_column;
    u32 padding;
};

#endif

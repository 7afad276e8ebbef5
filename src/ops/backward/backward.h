#ifndef SCORIA_OPS_BACKWARD_H
#define SCORIA_OPS_BACKWARD_H

#include "kernel/walk.h"

// With what `first` and `second` hold.
#define BACKWARD_SILU 0          // the gradient, and the input
#define BACKWARD_RMS_NORM 1      // the same
#define BACKWARD_SOFT_MAX 2      // the gradient, and the output
#define BACKWARD_CROSS_ENTROPY 3 // the logits, and the labels
#define CROSS_ENTROPY_OF_ROWS 4  // the same; the result has one element for each row

#define BACKWARD_KIND_CONSTANT 3

SHARED_STRUCT(backward_rows_arguments) {
    walk shape;
    strided result, first, second;
    u64 loss_gradient; // of BACKWARD_CROSS_ENTROPY
    f32 parameter;     // a norm's epsilon, or else a factor
    u32 padding;
};

SHARED_STRUCT(repeat_back_arguments) {
    walk shape;
    strided result, source;
    u32 period[4];
    divisor repeats[4];
};

#define GET_ROWS_BACK_TYPE_CONSTANT 0

SHARED_STRUCT(get_rows_back_arguments) {
    strided result, source;
    u64 indices, index_stride;
    u64 index_report;
    u32 columns, rows, count;
    u32 padding;
};

#endif

#ifndef SCORIA_OPS_COPY_H
#define SCORIA_OPS_COPY_H

#include "kernel/walk.h"

#define TRANSPOSE_TILE 32

#define COPY_SOURCE_TYPE_CONSTANT 0
#define COPY_TARGET_TYPE_CONSTANT 1
#define COPY_WIDTH_CONSTANT 2

// Along dimension `axis` the target takes its first `split` indices from `first`, and the rest from `second`.
SHARED_STRUCT(copy_arguments) {
    walk shape;
    strided target;
    repeating first;
    strided second; // indexed like the target, so its address is that of an index it does not have
    u32 axis, split;
};

#define SET_ROWS_SOURCE_TYPE_CONSTANT 0
#define SET_ROWS_TARGET_TYPE_CONSTANT 1
#define SET_ROWS_WIDTH_CONSTANT 2
#define SET_ROWS_INDICES_64_BIT_CONSTANT 3

SHARED_STRUCT(set_rows_arguments) {
    walk shape; // the source's
    strided target, source;
    repeating indices; // [1, rows, planes, batches]
    u64 index_report;
    u32 target_rows;
    u32 padding;
};

#endif

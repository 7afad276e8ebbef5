#ifndef SCORIA_OPS_COPY_H
#define SCORIA_OPS_COPY_H

#include "kernel/walk.h"

#define TRANSPOSE_TILE 32

// Along dimension `axis` the target takes its first `split` indices from `first`, and the rest from `second`.
SHARED_STRUCT(copy_arguments) {
    walk shape;
    strided target;
    repeating first;
    strided second; // indexed like the target, so its address is that of an index it does not have
    u32 axis, split;
};

SHARED_STRUCT(set_rows_arguments) {
    walk shape; // the source's
    strided target, source;
    repeating indices; // [1, rows, planes, batches]
    u64 index_report;
    u32 target_rows;
    u32 padding;
};

#endif

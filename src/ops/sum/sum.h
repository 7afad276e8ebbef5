#ifndef SCORIA_OPS_SUM_H
#define SCORIA_OPS_SUM_H

#include "kernel/walk.h"

SHARED_STRUCT(sum_arguments) {
    walk shape; // the source's
    strided result, source;
    f32 divided_by;
    u32 padding;
};

#define CUMSUM_WHOLE_ROWS 0
#define CUMSUM_TOTALS 1
#define CUMSUM_SEGMENTS 2

#define CUMSUM_PASS_CONSTANT 3

SHARED_STRUCT(cumsum_arguments) {
    walk shape;
    strided result, source;
    u64 totals; // f32 [segments, rows]
};

SHARED_STRUCT(count_equal_arguments) {
    walk shape;
    u64 result;
    strided first, second;
};

#endif

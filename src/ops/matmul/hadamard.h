#ifndef SCORIA_MATMUL_HADAMARD_H
#define SCORIA_MATMUL_HADAMARD_H

#include "kernel/walk.h"

#define HADAMARD_SOURCE_TYPE_CONSTANT 0
#define HADAMARD_ROW_THREADS_CONSTANT 1
#define HADAMARD_PARTS_CONSTANT 2

SHARED_STRUCT(hadamard_arguments) {
    walk shape; // of each row's first part
    strided result, source;
    f32 scale;
    u32 padding;
};

#endif

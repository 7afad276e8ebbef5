#ifndef SCORIA_OPS_HADAMARD_H
#define SCORIA_OPS_HADAMARD_H

#include "kernel/walk.h"

SHARED_STRUCT(hadamard_arguments) {
    walk shape; // of each row's first part
    strided result, source;
    f32 scale;
    u32 padding;
};

#endif

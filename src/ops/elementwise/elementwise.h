#ifndef SCORIA_OPS_ELEMENTWISE_H
#define SCORIA_OPS_ELEMENTWISE_H

#include "kernel/walk.h"

#define BINARY_ADD 0
#define BINARY_SUB 1
#define BINARY_MUL 2
#define BINARY_DIV 3

SHARED_STRUCT(elementwise_arguments) {
    walk shape;
    strided result, first;
    repeating second;
    f32 parameters[4]; // an activation's; for a GLU, alpha and limit
};

#endif

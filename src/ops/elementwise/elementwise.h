#ifndef SCORIA_OPS_ELEMENTWISE_H
#define SCORIA_OPS_ELEMENTWISE_H

#include "kernel/walk.h"

#define BINARY_ADD 0
#define BINARY_SUB 1
#define BINARY_MUL 2
#define BINARY_DIV 3

#define ELEMENTWISE_WIDTH_CONSTANT 0
#define ELEMENTWISE_RESULT_TYPE_CONSTANT 1
#define ELEMENTWISE_FUNCTION_CONSTANT 2 // of unary.comp and glu.comp; binary.comp has those below
#define ELEMENTWISE_FIRST_TYPE_CONSTANT 2
#define ELEMENTWISE_SECOND_TYPE_CONSTANT 3
#define ELEMENTWISE_OPERATION_CONSTANT 4
#define ELEMENTWISE_FIRST_FUNCTION_CONSTANT 5
#define ELEMENTWISE_SECOND_FUNCTION_CONSTANT 6

SHARED_STRUCT(elementwise_arguments) {
    walk shape;
    strided result, first;
    repeating second;
    f32 parameters[4]; // an activation's; for a GLU, alpha and limit
};

#endif

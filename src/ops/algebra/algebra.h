// Linear algebra other than matmul: OUT_PROD and SOLVE_TRI.
#ifndef SCORIA_OPS_ALGEBRA_H
#define SCORIA_OPS_ALGEBRA_H

#include "kernel/walk.h"

// The rows of a result that one thread computes together.
#define OUTER_ROWS 4
#define SOLVE_ROWS 16

#define OUT_PROD_WIDTH_CONSTANT 0
#define OUT_PROD_LEFT_TYPE_CONSTANT 1
#define OUT_PROD_RIGHT_TYPE_CONSTANT 2

SHARED_STRUCT(out_prod_arguments) {
    walk shape;     // the result's, with OUTER_ROWS rows counted as one
    strided result; // [columns, rows, A, B]
    strided left;   // [columns, terms, A / sharing[0], B / sharing[1]]
    strided right;  // [rows, terms, A, B]
    divisor sharing[2];
    u32 rows, terms;
};

SHARED_STRUCT(solve_tri_arguments) {
    walk shape;            // the result's, with all rows counted as one
    strided result, given; // [columns, rows, A, B]
    strided matrix;        // [rows, rows, A, B]
    u32 rows, padding;
};

#endif

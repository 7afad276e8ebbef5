// Linear algebra other than the products of weights: OUT_PROD and SOLVE_TRI.
#ifndef SCORIA_OPS_ALGEBRA_H
#define SCORIA_OPS_ALGEBRA_H

#include "kernel/walk.h"

// The rows of a result that one thread computes together.
#define OUTER_ROWS 4
#define SOLVE_ROWS 16

SHARED_STRUCT(outer_product_arguments) {
    walk shape;     // the result's, with OUTER_ROWS rows counted as one
    strided result; // [columns, rows, A, B]
    strided left;   // [columns, depth, A / sharing[0], B / sharing[1]]
    strided right;  // [rows, depth, A, B]
    divisor sharing[2];
    u32 rows, depth;
};

SHARED_STRUCT(solve_arguments) {
    walk shape;            // the result's, with all rows counted as one
    strided result, given; // [columns, rows, A, B]
    strided matrix;        // [rows, rows, A, B]
    u32 rows, padding;
};

#endif

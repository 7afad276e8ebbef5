// Tap t of an output's place p is at p * step + t - padding, along x and y.
#ifndef SCORIA_OPS_POOL_H
#define SCORIA_OPS_POOL_H

#include "kernel/walk.h"

#define POOL_MAX 0
#define POOL_MEAN_OF_WINDOW 1 // the padding counts, as zeros
#define POOL_MEAN_OF_INSIDE 2

#define POOL_KIND_CONSTANT 1
#define POOL_TYPE_CONSTANT 2
#define POOL_WIDTH_CONSTANT 3 // 4 if the taps are whole, aligned vec4s

SHARED_STRUCT(pool_window) {
    u32 size[2], taps[2], step[2];
    i32 padding[2];
};

SHARED_STRUCT(pool_arguments) {
    walk shape;
    strided result, image;
    pool_window window;
    divisor row_terms; // the taps along x, in loads
};

SHARED_STRUCT(pool_back_arguments) {
    walk shape;
    strided result, image, gradient;
    pool_window window;
    u32 places[2];
};

#endif

#ifndef SCORIA_OPS_TRANSPOSED_H
#define SCORIA_OPS_TRANSPOSED_H

#include "kernel/walk.h"

#define TRANSPOSED_IMAGE_TYPE_CONSTANT 1
#define TRANSPOSED_KERNEL_TYPE_CONSTANT 2

SHARED_STRUCT(transposed_arguments) {
    walk shape;
    strided result, image; // [x, y, channels, batch]
    strided kernel;        // [x, y, the result's channels, the image's]
    u32 size[2], taps[2];
    divisor step;
    divisor turns[2]; // the most taps along x and y that fall on one pixel
    u32 terms;        // both turns, times the image's channels
    u32 padding;
};

#endif

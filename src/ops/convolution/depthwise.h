#ifndef SCORIA_OPS_DEPTHWISE_H
#define SCORIA_OPS_DEPTHWISE_H

#include "kernel/patches.h"

#define DEPTHWISE_IMAGE_TYPE_CONSTANT 0
#define DEPTHWISE_KERNEL_TYPE_CONSTANT 1
#define DEPTHWISE_CHANNELS_FIRST_CONSTANT 2
#define DEPTHWISE_ROWS_CONSTANT 3
#define DEPTHWISE_TAPS_ACROSS_CONSTANT 4
#define DEPTHWISE_TAPS_DOWN_CONSTANT 5
#define DEPTHWISE_STEP_DOWN_CONSTANT 6

#define DEPTHWISE_MOST_UNROLLED_TAPS 7 // along y

SHARED_STRUCT(depthwise_arguments) {
    walk shape; // [x, runs of rows, channels, batch], or with the channels first
    patch_arguments patches;
    strided result;
    u64 kernel;
    u32 kernel_stride[3]; // along x, y and the channels
    u32 padding;
};

#endif

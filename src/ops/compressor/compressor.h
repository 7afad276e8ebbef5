#ifndef SCORIA_OPS_COMPRESSOR_H
#define SCORIA_OPS_COMPRESSOR_H

#include "kernel/arguments.h"

#define COMPRESSOR_MOST_PARTS 2

#define COMPRESSOR_PARTS_CONSTANT 0
#define COMPRESSOR_STEP_CONSTANT 1

SHARED_STRUCT(compressor_arguments) {
    strided values[COMPRESSOR_MOST_PARTS], scores[COMPRESSOR_MOST_PARTS]; // [entries, channels, blocks]
    u64 result;                                                           // packed [channels, blocks]
    u32 entries, channels;
};

#endif

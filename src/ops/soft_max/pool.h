#ifndef SCORIA_OPS_POOL_H
#define SCORIA_OPS_POOL_H

#include "kernel/arguments.h"

#define POOL_MOST_PARTS 2

SHARED_STRUCT(pool_arguments) {
    strided values[POOL_MOST_PARTS], scores[POOL_MOST_PARTS]; // [entries, channels, blocks]
    u64 result;                                               // packed [channels, blocks]
    u32 entries, channels;
};

#endif

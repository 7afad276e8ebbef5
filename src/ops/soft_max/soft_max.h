#ifndef SCORIA_OPS_SOFT_MAX_H
#define SCORIA_OPS_SOFT_MAX_H

#include "kernel/walk.h"

#define SOFT_MAX_HAS_MASK_CONSTANT 3
#define SOFT_MAX_MASK_TYPE_CONSTANT 4

SHARED_STRUCT(soft_max_arguments) {
    walk shape;
    strided result, source, mask; // [columns, queries, heads, batches]
    divisor mask_heads, mask_batches;
    u64 sinks; // f32 [heads], or 0
    f32 scale;
    f32 max_bias;      // ALiBi's; 0 gives every head the slope 1
    u32 leading_heads; // the largest power of two among the heads
    u32 padding;
};

#endif

#ifndef SCORIA_OPS_OPTIMISER_H
#define SCORIA_OPS_OPTIMISER_H

#include "kernel/walk.h"

#define OPTIMISER_IS_ADAMW_CONSTANT 0

SHARED_STRUCT(optimiser_arguments) {
    walk shape;
    strided weights, gradient;
    strided moments[2]; // of AdamW
    // Packed f32. Of SGD: the learning rate and the weight decay. Of AdamW: the learning rate, both betas,
    // epsilon, the weight decay, and both moments' corrections for their bias.
    u64 parameters;
};

#endif

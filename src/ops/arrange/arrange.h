// Ops in which an element's place decides which element of the source it is, or which constant.
#ifndef SCORIA_OPS_ARRANGE_H
#define SCORIA_OPS_ARRANGE_H

#include "kernel/walk.h"

// What lies beyond the source's edges.
#define EDGE_ZERO 0
#define EDGE_WRAP 1
#define EDGE_MIRROR 2

#define SHIFT_WIDTH_CONSTANT 0
#define SHIFT_EDGE_CONSTANT 1

SHARED_STRUCT(shift_arguments) {
    walk shape;
    strided result;
    repeating source;
    u32 offset[4]; // from the result's index to the source's, modulo 2^32; under EDGE_WRAP, below the period
};

#define BAND_WIDTH_CONSTANT 0

SHARED_STRUCT(band_arguments) {
    walk shape;
    strided result, source;
    i32 lowest, highest; // the diagonals that are kept, as column minus row
    f32 elsewhere;
    u32 padding;
};

SHARED_STRUCT(arange_arguments) {
    walk shape;
    strided result;
    f32 start, step;
};

SHARED_STRUCT(timestep_arguments) {
    walk shape;
    strided result;
    u64 timesteps, timestep_stride;
    f32 log_of_period;
    u32 padding;
};

#endif

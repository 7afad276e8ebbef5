#ifndef SCORIA_OPS_NORM_H
#define SCORIA_OPS_NORM_H

#include "kernel/walk.h"

#define NORM_RMS 0
#define NORM_STANDARD 1 // subtracts the mean first
#define NORM_L2 2

// What the last operand does to a normalised row that has had its gain.
#define NORM_LAST_UNUSED 0
#define NORM_LAST_ADDED 1
#define NORM_LAST_GATES 2

#define NORM_KIND_CONSTANT 3
#define NORM_HAS_GAIN_CONSTANT 4
#define NORM_LAST_CONSTANT 5
#define NORM_GATE_CONSTANT 6

SHARED_STRUCT(norm_arguments) {
    walk shape;
    strided result, source, gain, last;
    f32 epsilon, scale;
};

#endif

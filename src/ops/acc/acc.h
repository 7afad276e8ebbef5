#ifndef SCORIA_OPS_ACC_H
#define SCORIA_OPS_ACC_H

#include "kernel/arguments.h"

// How elements of the update meet elements of the result.
#define WINDOW_SEARCH 0  // a thread for each element of the result tries every one that might land on it
#define WINDOW_DIVIDE 1  // the same, when each axis steps past all of the inner ones
#define WINDOW_SCATTER 2 // for such a window in place: a thread for each element of the update

#define ACC_ADD_CONSTANT 0
#define ACC_MAPPING_CONSTANT 1

// One axis of the window. Its stride and its reach count elements of the result.
SHARED_STRUCT(window_axis) {
    u64 update_stride; // in bytes
    u32 extent, stride;
    u32 inner_reach; // the furthest that the axes with smaller strides lead
    u32 rank_stride; // in the order of the update's own elements
};

SHARED_STRUCT(acc_arguments) {
    u64 base, update, result;
    window_axis axes[4]; // by rising stride
    u32 offset, reach;   // the window's first element, and how far after it the last one is
    u32 first, count;    // the elements that get a thread
};

#endif

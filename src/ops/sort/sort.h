#ifndef SCORIA_OPS_SORT_H
#define SCORIA_OPS_SORT_H

#include "kernel/walk.h"

// A long row is sorted in runs, which are then merged two at a time. A run that starts at column c keeps its
// first `kept` entries, from place c of its row in scratch.
SHARED_STRUCT(sort_arguments) {
    walk shape;
    strided result, source;
    u64 runs_in,
        runs_out;   // entries [columns, rows of this piece]; runs_out is 0 in the pass that ends the sort
    u32 first_row;  // of this piece
    u32 run_length; // of runs_in
    u32 kept;
    u32 descending;
};

#endif

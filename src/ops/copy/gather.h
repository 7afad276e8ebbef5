#ifndef SCORIA_OPS_GATHER_H
#define SCORIA_OPS_GATHER_H

#include "kernel/arguments.h"

#define GATHER_MOST_PARTS 4

// Packed f32 rows of a table that was never put together.
SHARED_STRUCT(gather_part) {
    u64 address, stride;
    u32 end; // the table's row after this part
    u32 is_scaled;
    f32 scale, bias;
};

SHARED_STRUCT(gather_arguments) {
    gather_part parts[GATHER_MOST_PARTS];
    u64 indices; // packed i32
    u64 result;  // packed
    u32 width, part_count;
};

#endif

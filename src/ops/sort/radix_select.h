// TOP_K by radix selection. A workgroup holds a segment of a row in registers and keeps its best columns, in
// the order of the row. What all segments kept is the next round's row, until one segment is left.
#ifndef SCORIA_OPS_RADIX_SELECT_H
#define SCORIA_OPS_RADIX_SELECT_H

#include "kernel/walk.h"

#define RADIX_SELECT_HELD_CONSTANT 0
#define RADIX_SELECT_LISTED_CONSTANT 1
#define RADIX_SELECT_WIDE_CONSTANT 2

SHARED_STRUCT(radix_select_arguments) {
    walk shape; // the source's
    strided result, source;
    u64 listed;    // i32 [count, rows of this piece]: the columns still in the running
    u64 survivors; // i32 [survivor_count, rows of this piece]; 0 in the last round
    u32 count, survivor_count;
    u32 first_row; // of this piece
    u32 kept;
};

#ifndef VULKAN
// Whether every round would at least halve a row.
bool radix_select_applies(const struct builder *builder, uint64_t columns, uint64_t kept);
void radix_select_emit(struct builder *builder, const struct value *result, const struct value *source);
#endif

#endif

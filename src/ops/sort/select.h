// TOP_K by selection. A workgroup holds a segment of a row in registers and keeps its best columns, in the
// order of the row. What all segments kept is the next round's row, until one segment is left.
#ifndef SCORIA_OPS_SELECT_H
#define SCORIA_OPS_SELECT_H

#include "kernel/walk.h"

SHARED_STRUCT(select_arguments) {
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
bool select_applies(const struct builder *builder, uint64_t columns, uint64_t kept);
void select_emit(struct builder *builder, const struct value *result, const struct value *source);
#endif

#endif

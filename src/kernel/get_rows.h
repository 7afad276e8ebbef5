// Dequantises rows of any weight format to f32. GET_ROWS is this kernel, and other ops use it for an operand
// that they cannot read in place.
#ifndef SCORIA_KERNEL_GET_ROWS_H
#define SCORIA_KERNEL_GET_ROWS_H

#include "kernel/arguments.h"

#define GET_ROWS_WIDE_RESULT_CONSTANT 0

SHARED_STRUCT(get_rows_arguments) {
    strided table;   // [columns, table_rows, B, C]
    strided indices; // [A, B, C]; at address 0, every row in order
    u64 result;      // [columns, A, B, C], packed
    u64 codebook;
    u64 index_report; // for a table of integers, which have no NaN; otherwise 0
    u32 columns, table_rows;
    u32 index_extent[2]; // A and B
    u32 row_count;       // A * B * C
    u32 row_threads;     // a power of two
};

#ifndef VULKAN
#include "kernel/builder.h"

// Writes the rows of `table` that `indices` names, or all of them if that is NULL, as packed f32.
bool emit_get_rows(struct builder *builder, const struct value *table, const struct value *indices,
                   struct range result);
#endif

#endif

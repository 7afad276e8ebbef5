// The arguments, constants and shared memory of the implicit GEMM's kernels. matmul.h explains the terms.
#ifndef SCORIA_MATMUL_IMPLICIT_H
#define SCORIA_MATMUL_IMPLICIT_H

#include "kernel/patches.h"
#include "ops/matmul/epilogue.h"

// Constants 0 to 2 are those of kernel/glsl/coopmat.glsl.
#define IMPLICIT_IMAGE_TYPE_CONSTANT 3
#define IMPLICIT_FILTER_TYPE_CONSTANT 4
#define IMPLICIT_PADDED_CONSTANT 5 // some tap lies outside the image
#define IMPLICIT_BLOCK_ROWS_CONSTANT 6
#define IMPLICIT_BLOCK_COLUMNS_CONSTANT 7
#define IMPLICIT_STEP_CONSTANT 8 // elements of K

// Of the kernel on cooperative matrices.
#define IMPLICIT_WIDE_FILTERS_CONSTANT 9 // the filters are aligned runs of eight elements
#define IMPLICIT_SUBGROUPS_DOWN_CONSTANT 10

// Shared memory is counted in slots of 16 bytes, and lines have an odd length, as in gemm.h.
#define IMPLICIT_OPERAND_SLOTS(rows, columns, step) (((rows) + (columns)) * ((step) / 8 + 1))
#define IMPLICIT_RESULT_SLOTS(subgroups, tile_n, subgroup_rows) \
    ((subgroups) * (tile_n) * ((subgroup_rows) / 4 + 1))
// Beside the slots lie two steps' taps, a peak for each row and column, and two flags.
#define IMPLICIT_OTHER_BYTES(rows, columns, step) (16 * (step) + 4 * ((rows) + (columns)) + 32)

SHARED_STRUCT(implicit_arguments) {
    patch_arguments patches;
    u64 filters, result;
    u32 element_stride, filter_stride; // of the filters
    u32 rows, columns;                 // in all
    divisor column_rows;               // of a column of the result
    epilogue_arguments epilogue;
};

#endif

#ifndef SCORIA_OPS_ROPE_H
#define SCORIA_OPS_ROPE_H

#include "kernel/rotation.h"

// Heads that share one thread, and so one angle.
#define ROPE_HEADS_PER_THREAD 4

#define ROPE_SOURCE_TYPE_CONSTANT 0
#define ROPE_RESULT_TYPE_CONSTANT 1
#define ROPE_PAIRS_ARE_NEIGHBOURS_CONSTANT 3
#define ROPE_PAIR_IS_ONE_ACCESS_CONSTANT 4
#define ROPE_TARGET_ROW_BYTES_CONSTANT 5
#define ROPE_NORM_THREADS_CONSTANT 6
#define ROPE_SCALED_CONSTANT 7
#define ROPE_READS_TABLE_CONSTANT 8

SHARED_STRUCT(rope_arguments) {
    walk shape;             // [head size / 2, groups of heads, tokens, batches]
    strided result, source; // [head size, heads, tokens, batches]
    rotation_arguments rotation;
    u64 table;       // of rotation_emit_table, with ROPE_READS_TABLE_CONSTANT
    u64 target_rows; // where each token goes in dimension 2 of the result, when that is a cache
    u64 gain;        // f32 [head size] that follows the norm, or 0
    u64 index_report;
    u32 target_row_count, heads;
    f32 norm_epsilon;
    f32 scale; // of a SCALE that follows
};

#endif

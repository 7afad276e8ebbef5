// The arguments, constants and shared memory of attention_short.comp.
#ifndef SCORIA_OPS_ATTENTION_SHORT_H
#define SCORIA_OPS_ATTENTION_SHORT_H

#include "ops/attention/arguments.h"

#define SHORT_PLAIN_CONSTANT 0 // no soft cap, no ALiBi, and one mask for each batch or for all
#define SHORT_LOADING_CONSTANT 1
#define SHORT_SPLIT_CELLS_CONSTANT 2
#define SHORT_SPLITS_CONSTANT 7 // whether there are several, which then leave partial results
#define SHORT_KEY_VEC8S_CONSTANT 8
#define SHORT_VALUE_VEC8S_CONSTANT 9
#define SHORT_TEAM_CONSTANT 10
#define SHORT_TEAM_CELLS_CONSTANT 11
#define SHORT_KEY_RATIO_CONSTANT 12
#define SHORT_VALUE_RATIO_CONSTANT 13
// The rest describe the new rows (attention.h).
#define SHORT_NEW_ROWS_CONSTANT 14
#define SHORT_WIDE_INDICES_CONSTANT 15
#define SHORT_PAIRS_CONSTANT 16
#define SHORT_PAIR_OFFSET_CONSTANT 17
#define SHORT_NEIGHBOURS_CONSTANT 18
#define SHORT_NORM_CONSTANT 19

// When cells are loaded. The sooner, the more registers that takes.
#define SHORT_LOADS_TOGETHER 0
#define SHORT_LOADS_EARLY 1       // the first cells, before their mask is known
#define SHORT_LOADS_VALUES_LATE 2 // after the scores

// Strides are in bytes, from one token or cell, head and batch to the next.
SHARED_STRUCT(short_operand) {
    u64 address;
    u32 row_stride, head_stride, batch_stride;
    u32 extra; // the keys' and values': from a new row's source to the next; the mask's: its heads
};

SHARED_STRUCT(new_row_arguments) {
    u64 keys, values;
    u64 value_rows;           // where each goes in its cache
    u64 query_gain, key_gain; // may be 0
    u64 table;                // of rotation_emit_table
    u64 index_report;
    u32 first_row, batch_rows; // where a batch's cells are in the caches
    f32 epsilon, query_scale;
};

SHARED_STRUCT(attention_short_arguments) {
    short_operand queries, keys, values, mask; // the mask's address may be 0
    u64 target, sinks, result_table;
    u64 cache_rows; // those that are listed, or else where each new key goes
    u32 tokens, heads, cells, mask_batches;
    u32 batches, first_split;
    u32 last_cache_row;
    f32 scale, max_bias, soft_cap;
    new_row_arguments new_rows;
};

#endif

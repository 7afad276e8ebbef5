// FLASH_ATTN_EXT. A workgroup takes a tile of query rows (tokens times the query heads that share a KV head)
// over one span of cells. With several spans, each leaves a partial result, and attention_combine merges
// them.
#ifndef SCORIA_OPS_ATTENTION_ATTENTION_H
#define SCORIA_OPS_ATTENTION_ATTENTION_H

#include "kernel/arguments.h"

#define ATTENTION_MAX_SPAN 8192 // cells; a workgroup keeps one bit for each
#define ATTENTION_THREADS 128   // in every kernel but the matrix one and the short one

#define ATTENTION_SHORT_CELLS 1024 // the most that the short kernel takes

// The portable kernel: a thread for each cell of a block, and f32 queries in shared memory.
#define ATTENTION_QUERY_FLOATS 2560

// The matrix kernel. Shared memory is counted in octets: eight f16 values, or 16 bytes.
#define ATTENTION_SUBGROUPS 4
#define ATTENTION_BLOCK 64         // cells
#define ATTENTION_PIECE_OCTETS 128 // what a subgroup stages at a time

// Cache types that the kernels read in place, beside the ELEMENT_ ones. The numbers are ggml's.
#define CACHE_Q4_0 2
#define CACHE_Q8_0 8

// Bits of a constant: what goes through the list of cache rows.
#define LISTED_MASK 1 // a negative row masks its cell; one past the cache gives NaN
#define LISTED_KEYS 2
#define LISTED_VALUES 4
#define LISTED_PICKS 8 // on its own: the list is of each token's picks

// A token's picks are the cells that its mask leaves open. They are stored as their count, then `room` mask
// values, then `room` cell numbers, padded with masked ones to whole octets. `room` is what the spans cover.
// If the count is above it, the lists are incomplete and the spans share all the cells instead.
#define PICKS_HEADER_BYTES 16
#define PICKS_CELLS_OFFSET(room) (PICKS_HEADER_BYTES + 2 * (room))
#define PICKS_BYTES(room) (PICKS_HEADER_BYTES + 6 * (room))

// A partial result is one of these for each result row and span: the largest score (in units of log 2), the
// sum of the weights relative to it, two unused floats, then the weighted values. These are not written if
// the sum is 0.
#define PARTIAL_HEADER_BYTES 16
#define PARTIAL_BYTES(value_width) (PARTIAL_HEADER_BYTES + ((value_width) + 3) / 4 * 16)

// Packed rows, indexed by token or cell, head and batch.
SHARED_STRUCT(attention_operand) {
    u64 address;
    u64 row_stride, head_stride, batch_stride;
};

#ifdef VULKAN
u64 head_address(attention_operand operand, uint head, uint batch) {
    return operand.address + head * operand.head_stride + batch * operand.batch_stride;
}
#endif

SHARED_STRUCT(attention_arguments) {
    attention_operand queries, keys, values, mask; // the mask's address may be 0
    u64 target;     // [batch][token][head]: result rows, or `splits` partial results for each
    u64 sinks;      // may be 0
    u64 cache_rows; // [batch][cell], or picks for each [batch][token]
    u32 tokens, heads, cells;
    u32 group;                  // query heads that share their keys, values and mask
    u32 key_ratio, value_ratio; // query heads for each head of these
    u32 mask_heads, mask_batches;
    u32 key_width, value_width;
    u32 last_cache_row;
    u32 span, splits, first_split;
    f32 scale, max_bias, soft_cap;
};

SHARED_STRUCT(attention_picks_arguments) {
    attention_operand mask;
    u64 picks; // [batch][token]
    u32 tokens, mask_batches, octets, room;
};

SHARED_STRUCT(attention_widen_arguments) {
    attention_operand cache;
    attention_operand widened; // its row 0 is `first_cell`
    u64 cache_rows;            // [batch][all_cells]; may be 0
    u64 codebook;
    u32 width, heads;
    u32 first_cell, cells, all_cells;
    u32 last_cache_row;
};

SHARED_STRUCT(attention_combine_arguments) {
    u64 result, partials, sinks;
    u32 rows, heads, value_width, splits;
    u32 sharers_log2; // threads that share the partial results of four columns
};

#endif

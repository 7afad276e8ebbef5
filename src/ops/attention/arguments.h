// FLASH_ATTN_EXT. A workgroup takes a tile of query rows (tokens times the query heads that share a KV head)
// over one KV split, a run of cells. With several splits, each leaves a partial result, and attention_combine
// merges them.
#ifndef SCORIA_OPS_ATTENTION_ARGUMENTS_H
#define SCORIA_OPS_ATTENTION_ARGUMENTS_H

#include "kernel/arguments.h"

#define ATTENTION_MAX_SPLIT_CELLS 8192 // a workgroup keeps one bit for each
#define ATTENTION_THREADS 128          // in the portable kernel and the helpers

#define ATTENTION_TILE_BYTES 80 // of tile.glsl's Tile in shared memory, with room for padding
#define ATTENTION_LIVE_WORDS (ATTENTION_MAX_SPLIT_CELLS / 32)

// The portable kernel: a thread for each cell of a block, and f32 queries in shared memory.
#define ATTENTION_QUERY_FLOATS 2560

// The cells that the other kernels take at a time. Their shared memory is counted in f16x8s: eight f16
// values, or 16 bytes.
#define ATTENTION_BLOCK 64

// The matrix kernel.
#define ATTENTION_SUBGROUPS 4
#define ATTENTION_PIECE_F16X8S 128 // what a subgroup stages at a time
#define ATTENTION_KEY_PIECES(key_width) (((key_width) + 63) / 64)
#define ATTENTION_STRIP(slice) ((slice) < 64 ? (slice) : 64) // the columns of a piece of values
// From one row of shared memory to the next.
#define ATTENTION_QUERY_STRIDE(key_pieces) ((key_pieces) * 8 + 1)
#define ATTENTION_WEIGHT_STRIDE (ATTENTION_BLOCK / 8 + 1)
#define ATTENTION_VALUE_STRIDE(strip) ((strip) / 8 + 1)
#define ATTENTION_FLOAT_STRIDE 4

// The staged matrix kernel. A piece is a block's keys by 64 columns, or as many values in a band of cells.
#define ATTENTION_STAGED_BAND(columns) (ATTENTION_BLOCK * 64 / (columns))
#define ATTENTION_STAGED_KEY_STRIDE (64 / 8 + 1)
#define ATTENTION_STAGED_VALUE_STRIDE(columns) (ATTENTION_STAGED_BAND(columns) / 8 + 1)
#define ATTENTION_STAGED_FLOAT_STRIDE (64 / 4 + 1)

// The direct kernel. Its rows of keys and values are padded to whole tiles.
#define ATTENTION_DIRECT_STRIDE(width) (((width) + 15) / 16 * 2 + 1)
#define ATTENTION_DIRECT_AREA_STRIDE (32 / 8 + 1)

// The tiled kernel. A vec8 of its keys, weights and values lies in one plane as f16, or in two as f32.
#define ATTENTION_TILED_VEC8S 4 // of each query and key at a time
#define ATTENTION_TILED_QUERY_STRIDE (2 * ATTENTION_TILED_VEC8S + 1)
#define ATTENTION_TILED_KEY_STRIDE (ATTENTION_BLOCK + 1)
#define ATTENTION_TILED_WEIGHT_STRIDE(planes) ((planes) * ATTENTION_BLOCK / 8 + 1)

// Cache types that the kernels read in place, beside the ELEMENT_ ones. The numbers are ggml's.
#define CACHE_Q4_0 2
#define CACHE_Q8_0 8

// Bits of a constant: what goes through the list of cache rows.
#define LISTED_MASK 1 // a negative row masks its cell; one past the cache gives NaN
#define LISTED_KEYS 2
#define LISTED_VALUES 4
#define LISTED_SPARSE 8 // on its own: the list is of each token's sparse indices

// A token's sparse indices are the cells that its mask leaves open. They are stored as their count, then
// `room` mask values, then `room` cell numbers, padded with masked ones to whole f16x8s. `room` is what the
// KV splits cover. If the count is above it, the lists are incomplete and the KV splits share all the cells
// instead.
#define SPARSE_HEADER_BYTES 16
#define SPARSE_CELLS_OFFSET(room) (SPARSE_HEADER_BYTES + 2 * (room))
#define SPARSE_BYTES(room) (SPARSE_HEADER_BYTES + 6 * (room))

// A partial result is one of these for each result row and KV split: the largest score (in units of log 2),
// the sum of the weights relative to it, two unused floats, then the weighted values. These are not written
// if the sum is 0.
#define PARTIAL_HEADER_BYTES 16
#define PARTIAL_BYTES(value_width) (PARTIAL_HEADER_BYTES + ((value_width) + 3) / 4 * 16)

// The specialisation constants of every variant, and then of those that take blocks, and of the portable one.
// short.h has the short one's.
#define ATTENTION_ROWS_CONSTANT 3
#define ATTENTION_KEY_TYPE_CONSTANT 4
#define ATTENTION_VALUE_TYPE_CONSTANT 5
#define ATTENTION_LISTED_CONSTANT 6
#define ATTENTION_MASK_IN_F16X8_CONSTANT 7

#define ATTENTION_KEY_WIDTH_CONSTANT 8
#define ATTENTION_VALUE_WIDTH_CONSTANT 9
#define ATTENTION_SLICE_CONSTANT 10
#define ATTENTION_AHEAD_CONSTANT 11
#define ATTENTION_AREA_CONSTANT 12
#define ATTENTION_COLUMNS_CONSTANT 13
#define ATTENTION_BAND_CONSTANT 14
#define ATTENTION_SOFT_CAP_CONSTANT 15

#define ATTENTION_ALIGNED_CONSTANT 8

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
    u64 cache_rows; // [batch][cell], or sparse indices for each [batch][token]
    u32 tokens, heads, cells;
    u32 group;                  // query heads that share their keys, values and mask
    u32 key_ratio, value_ratio; // query heads for each head of these
    u32 mask_heads, mask_batches;
    u32 key_width, value_width;
    u32 last_cache_row;
    u32 split_cells, splits, first_split;
    f32 scale, max_bias, soft_cap;
};

SHARED_STRUCT(attention_sparse_indices_arguments) {
    attention_operand mask;
    u64 indices; // [batch][token]
    u32 tokens, mask_batches, f16x8s, room;
};

SHARED_STRUCT(attention_convert_cache_arguments) {
    attention_operand cache;
    attention_operand converted; // its row 0 is `first_cell`
    u64 cache_rows;              // [batch][all_cells]; may be 0
    u64 codebook;
    u32 width, heads;
    u32 first_cell, cells, all_cells;
    u32 last_cache_row;
};

// The result's rotation (attention.h), in the short kernel and in attention_combine.
#define ATTENTION_RESULT_PAIRS_CONSTANT 20
#define ATTENTION_RESULT_OFFSET_CONSTANT 21

SHARED_STRUCT(attention_combine_arguments) {
    u64 result, partials, sinks, result_table;
    u32 rows, heads, value_width, splits;
    u32 sharers_log2; // threads that share the partial results of four columns
};

#endif

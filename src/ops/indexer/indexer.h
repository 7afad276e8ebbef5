// The indexer of sparse attention, which scores every cell of a cache, and the mask that keeps the best
// cells.
#ifndef SCORIA_OPS_INDEXER_H
#define SCORIA_OPS_INDEXER_H

#include "kernel/arguments.h"

// The portable kernel's workgroup, and the block of products that it takes at a time.
#define INDEXER_THREADS 128
#define INDEXER_CELLS 64
#define INDEXER_COLUMNS 32

// The matrix kernel's shared memory, in slots of 16 bytes, for tiles of m cells and n columns. Odd lines keep
// rows in different banks. A subgroup's area holds a tile's keys at the start and its totals at the end; in
// between, the same slots hold the queries of two steps.
#define INDEXER_LINE(head_size) ((head_size) / 8 + 1)
#define INDEXER_TOTAL_LINE(cells) ((cells) / 4 + 1)
#define INDEXER_AREA(m, n, line, total_line) \
    ((m) * (line) > (n) * (total_line) ? (m) * (line) : (n) * (total_line))
#define INDEXER_SLOTS(subgroups, area, step_slots) \
    ((subgroups) * (area) > 2 * (step_slots) ? (subgroups) * (area) : 2 * (step_slots))

// The cells of a row that one workgroup of TOP_K_MASK writes.
#define TOP_K_MASK_CELLS 8192

#define INDEXER_FOLD_CONSTANT 3
#define INDEXER_WIDE_QUERIES_CONSTANT 4
#define INDEXER_HEAD_SIZE_CONSTANT 5
#define INDEXER_CELL_TILES_CONSTANT 6

SHARED_STRUCT(indexer_arguments) {
    strided result, mask; // [cells, tokens, 1, sequences]
    strided queries;      // [head_size, heads, tokens, sequences]
    strided keys;         // [head_size, 1, cells, sequences]
    strided weights;      // [heads, tokens, 1, sequences]
    u64 codebook;
    u32 head_size, heads, cells, tokens;
    u32 mask_sequences, padding;
};

#define TOP_K_MASK_WIDTH_CONSTANT 0
#define TOP_K_MASK_TYPE_CONSTANT 1
#define TOP_K_MASK_HAS_SCORES_CONSTANT 2
#define TOP_K_MASK_HAS_BLOCKS_CONSTANT 3
#define TOP_K_MASK_MEMBERS_CONSTANT 4

// Rows are counted by the three outer dimensions of `indices`.
SHARED_STRUCT(top_k_mask_arguments) {
    u64 result; // [cells, rows], packed
    strided mask, indices, scores, extras;
    u64 blocks, member_stride, block_stride; // i32 [members, candidates]
    u32 mask_extent[3];
    u32 cells, extent1, extent2;
    u32 index_count, candidates, extra_count, padding;
};

#endif

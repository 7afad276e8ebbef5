// The indexer of sparse attention, which scores every cell of a cache, and the mask that keeps the best
// cells.
#ifndef SCORIA_OPS_INDEXER_H
#define SCORIA_OPS_INDEXER_H

#include "kernel/arguments.h"

// The portable kernel's workgroup, and the block of products that it takes at a time.
#define INDEXER_THREADS 128
#define INDEXER_CELLS 64
#define INDEXER_COLUMNS 32

// The cells of a row that one workgroup of TOP_K_MASK writes.
#define PICK_MASK_CELLS 8192

SHARED_STRUCT(indexer_arguments) {
    strided result, mask; // [cells, tokens, 1, sequences]
    strided queries;      // [depth, heads, tokens, sequences]
    strided keys;         // [depth, 1, cells, sequences]
    strided weights;      // [heads, tokens, 1, sequences]
    u64 codebook;
    u32 depth, heads, cells, tokens;
    u32 mask_sequences, padding;
};

// Rows are counted by the three outer dimensions of `picks`.
SHARED_STRUCT(pick_mask_arguments) {
    u64 result; // [cells, rows], packed
    strided mask, picks, scores, extras;
    u64 blocks, member_stride, block_stride; // i32 [members, candidates]
    u32 mask_extent[3];
    u32 cells, extent1, extent2;
    u32 pick_count, candidates, extra_count, padding;
};

#endif

// A next-fit allocator for blocks with known lifetimes. It goes round its range, so bytes are reused as late
// as possible, and neighbouring dispatches need no barrier for their sake.
#pragma once

#include "base/range.h"
#include "base/support.h"

struct arena_block {
    struct range range;
    size_t last_step;
};

struct arena {
    struct range range;
    uint64_t head, high_water; // addresses
    // Both ascend. `ahead` starts at `first_ahead`; blocks that have died are dropped as the head passes
    // them.
    struct arena_block *behind, *ahead;
    size_t behind_count, first_ahead, ahead_count;
};

// Makes room for this many blocks. Call arena_finish in either case.
bool arena_init(struct arena *arena, struct range range, size_t block_count);
void arena_finish(struct arena *arena);

// The address of bytes that are free from `step` to `last_step`, or 0. Steps never go back between calls.
uint64_t arena_allocate(struct arena *arena, uint64_t bytes, size_t step, size_t last_step);

#include "compile/arena.h"

bool arena_init(struct arena *arena, struct range range, size_t block_count) {
    *arena =
        (struct arena){range, range.address, range.address, malloc((block_count + 1) * sizeof *arena->behind),
                       malloc((block_count + 1) * sizeof *arena->ahead)};
    return arena->behind && arena->ahead;
}

void arena_finish(struct arena *arena) {
    free(arena->behind);
    free(arena->ahead);
}

static void pass_block(struct arena *arena, size_t step) {
    const struct arena_block *block = &arena->ahead[arena->first_ahead++];
    if (block->last_step >= step) {
        arena->behind[arena->behind_count++] = *block;
        arena->head = block->range.address + block->range.bytes;
    }
}

static void wrap(struct arena *arena) {
    struct arena_block *passed = arena->ahead;
    arena->ahead = arena->behind;
    arena->ahead_count = arena->behind_count;
    arena->behind = passed;
    arena->behind_count = arena->first_ahead = 0;
    arena->head = arena->range.address;
}

uint64_t arena_allocate(struct arena *arena, uint64_t bytes, size_t step, size_t last_step) {
    for (int lap = 0; lap < 2 && bytes <= arena->range.bytes; lap++) {
        while (arena->first_ahead < arena->ahead_count &&
               arena->ahead[arena->first_ahead].range.address < arena->head + bytes) {
            pass_block(arena, step);
        }
        const struct range block = {arena->head, bytes};
        if (range_contains(arena->range, block)) {
            arena->behind[arena->behind_count++] = (struct arena_block){block, last_step};
            arena->head += bytes;
            arena->high_water = max_u64(arena->high_water, arena->head);
            return block.address;
        }
        wrap(arena);
    }
    return 0;
}

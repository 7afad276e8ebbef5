// A recurrence may read each sequence's state from a row of a cache and write its snapshots to the same
// cache, so that a state is moved only once. That is safe unless one sequence starts from a row that another
// writes, which happens when sequences are forked or reordered. This dispatch comes first, and moves such a
// state to its sequence's own row.
#ifndef SCORIA_KERNEL_STATE_ROWS_H
#define SCORIA_KERNEL_STATE_ROWS_H

#include "kernel/arguments.h"

#define STATE_ROWS_MOST_SEQUENCES 256
#define STATE_ROWS_STAGED_VEC4S 768 // of all sequences, in shared memory

SHARED_STRUCT(state_rows_arguments) {
    u64 cache;
    u64 rows, safe_rows; // i32 [sequences]
    u32 row_vec4s, sequences;
    u32 first_row, slots, slot_rows; // slot i of sequence s goes to row first_row + i * slot_rows + s
    u32 workgroups;
};

#ifndef VULKAN
#include "kernel/builder.h"

// `cache` is packed f32 rows of `snapshots->ne[0]` floats, and `snapshots` is [floats, sequences, slots].
struct state_rows {
    const struct value *cache, *rows, *snapshots;
};

// Whether a kernel may read the cache while it writes the snapshots, given the rows from state_rows_emit and
// threads that each write only elements that they have read.
bool state_rows_allow(const struct state_rows *states);
// Returns the list of rows to start from. Nothing is emitted where no row can be in the way.
struct range state_rows_emit(struct builder *builder, const struct state_rows *states);
#endif

#endif

// A subgroup's window on its rows: one step of each, still encoded, in shared memory. Lanes fill it with whole
// aligned 16-byte loads. Fetched unit by unit, blocks at odd addresses take a dozen scattered loads each, and need
// more of the first-level cache than is left beside shared memory.

#ifdef ELEMENT_BYTES
const uint STEP_BYTES = 16, ROW_ALIGNMENT = 16; // floats have no use for it
#else
const uint STEP_BYTES = 8 / BLOCK_UNITS * BLOCK_BYTES;
const uint ROW_ALIGNMENT = BLOCK_ALIGNMENT(BLOCK_BYTES);
#endif
const uint ROW_CHUNKS = WINDOW_ROW_SLOTS(STEP_BYTES, ROW_ALIGNMENT);
const uint WINDOW_CHUNKS = SUBGROUP_ROWS * ROW_CHUNKS;
const uint WINDOW_LOADS = (WINDOW_CHUNKS + SUBGROUP_SIZE - 1) / SUBGROUP_SIZE;

shared uint windows[WINDOWED ? 4 * WINDOW_SLOTS(SUBGROUPS * SUBGROUP_ROWS, ROW_CHUNKS) : 1];

u64 window_base;                   // aligned; the offsets count from it
uint window_limit;                 // the last byte of the subgroup's last row
uint window_offsets[WINDOW_LOADS]; // in step 0
uvec4 window_chunks[WINDOW_LOADS];

uint shared_weights_word(uint index) {
    return windows[index];
}

void open_window() {
    const uint first_row = block.first_row + first_row_of_subgroup();
    const uint last_row = min(SUBGROUP_ROWS - 1, MATMUL.m - 1 - min(first_row, MATMUL.m - 1));
    const u64 start = row_of(block.matrix, first_row);
    const uint skew = uint(start) & 15u, stride = uint(MATMUL.row_stride);
    window_base = start - skew;
    window_limit = skew + last_row * stride + args.row_bytes - 1;
    [[unroll]] for (uint i = 0; i < WINDOW_LOADS; i++) {
        const uint chunk = LANE + i * SUBGROUP_SIZE;
        window_offsets[i] = skew + min(chunk / ROW_CHUNKS, last_row) * stride + chunk % ROW_CHUNKS * 16;
    }
}

void load_window(uint step) {
    [[unroll]] for (uint i = 0; i < WINDOW_LOADS; i++) {
        window_chunks[i] = load_u32x4(window_base + (min(window_offsets[i] + step * STEP_BYTES, window_limit) & ~15u));
    }
}

void stage_window() {
    [[unroll]] for (uint i = 0; i < WINDOW_LOADS; i++) {
        const uint chunk = LANE + i * SUBGROUP_SIZE;
        if (WINDOW_CHUNKS % SUBGROUP_SIZE == 0 || chunk < WINDOW_CHUNKS) {
            [[unroll]] for (uint word = 0; word < 4; word++) {
                windows[4 * (SUBGROUP * WINDOW_CHUNKS + LANE) + 4 * i * SUBGROUP_SIZE + word] = window_chunks[i][word];
            }
        }
    }
}

// Where this step of a row starts, as an address for the format's loads. `row` counts within the subgroup.
u64 window_address(uint row, u64 row_address, uint step) {
    const uint skew = (uint(row_address) + step * STEP_BYTES) & (16 - ROW_ALIGNMENT);
    return 16 * (SUBGROUP * WINDOW_CHUNKS + row * ROW_CHUNKS) + skew;
}

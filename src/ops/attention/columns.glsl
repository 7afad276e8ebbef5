// What the staged and the tiled kernel share to save registers. A workgroup sums only COLUMNS of the values' columns.
// Where that is not all, its neighbours in the grid compute the same scores, and take the others.

layout(constant_id = ATTENTION_COLUMNS_CONSTANT) const uint COLUMNS = 128; // a power of two, at least 64

const uint COLUMN_GROUPS = (VALUE_WIDTH + COLUMNS - 1) / COLUMNS;

#define FIRST_COLUMN (GROUP.x % COLUMN_GROUPS * COLUMNS)

// Intel's compiler would keep every shared-memory address of an unrolled loop in a register of its own.
#define ROLLED_FOR(index, count) [[dont_unroll]] for (uint index = 0; index < (count); index++)

// Each phase takes what it needs from here, since on Intel each uniform value takes a whole register.
shared Tile parked_tile;

// A barrier must follow.
void find_and_park_tile() {
    find_tile(GROUP.x / COLUMN_GROUPS);
    if (THREAD == 0) {
        parked_tile = tile;
    }
}

// A KV split with no live cell takes one dead block. lavapipe runs the body of a loop that no lane enters, with
// addresses that it has not computed.
uint first_block() {
    const uint block = next_live_block(0, BLOCK);
    return block < tile.cells ? block : 0;
}

// As a do-while, this would take Intel's compiler ten more registers.
#define FOR_LIVE_BLOCKS(block) \
    for (uint block = first_block(); block < max(tile.cells, 1); block = next_live_block(block + BLOCK, BLOCK))

// The number in its row of one of this workgroup's vec8s. Those past the width repeat the last.
uint value_vec8(uint vec) {
    return min(FIRST_COLUMN / 8 + vec, VALUE_WIDTH / 8 - 1);
}

// Nothing is stored past the tile's last row or the last column.
void store_vec8(uint row, uint vec, mat2x4 values) {
    const uint column = FIRST_COLUMN + vec * 8;
    if (row < tile.rows && column < VALUE_WIDTH) {
        const u64 address = target_address(row) + column * 4;
        store_f32x4(address, values[0]);
        store_f32x4(address + 16, values[1]);
    }
}

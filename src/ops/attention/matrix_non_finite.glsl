// A tile's rows share their values, and a masked cell's weight of 0 times a NaN or an infinity is NaN. So the matrix
// kernels multiply zeros in their place, which gives every row the bits that it would have alone. Then the NaN and
// infinities go back into the columns of just the rows that see them.

// The rows that are marked at a time.
const uint MARKED_ROWS = 64;
uint first_marked_row = 0;

// A bit for each of them.
uvec2 rows_that_see(uint cell) {
    uvec2 seeing = uvec2(0);
    [[dont_unroll]] for (uint row = 0; row < min(tile.rows - first_marked_row, MARKED_ROWS); row++) {
        const uint bit = load_mask(token_of(first_marked_row + row), cell) != MASKED_PAIR >> 16 ? 1u << row % 32 : 0;
        seeing |= row < 32 ? uvec2(bit, 0) : uvec2(0, bit);
    }
    return seeing;
}

// Here areas[column] holds the rows that see +infinity in xy, and those that see -infinity in zw. NaN counts as both.
void mark_column(uint column, uint value, uvec2 seeing) {
    const uvec4 marks = uvec4(value != 0xfc00u ? seeing : uvec2(0), value != 0x7c00u ? seeing : uvec2(0));
    [[unroll]] for (uint i = 0; i < 4; i++) {
        if (marks[i] != 0) {
            atomicOr(areas[column][i], marks[i]);
        }
    }
}

void mark_columns_of(uint cell) {
    const uvec2 seeing = rows_that_see(cell);
    [[dont_unroll]] for (uint vec = 0; vec < VALUE_WIDTH / 8; vec++) {
        const uvec4 pairs = vec8_as_f16(VALUE_TYPE, fetch_vec8(VALUE_TYPE, value_address(cell), vec, 0), vec);
        const uvec4 non_finite = non_finite_bits(pairs, true);
        [[dont_unroll]] for (uint i = 0; i < 8 && non_finite != uvec4(0); i++) {
            if ((non_finite[i / 2] >> (i % 2 * 16) & 0xffffu) != 0) {
                mark_column(vec * 8 + i, pairs[i / 2] >> (i % 2 * 16) & 0xffffu, seeing);
            }
        }
    }
}

void restore_result(uint row, uint column) {
    const uvec4 marks = areas[column];
    const uvec2 signs = (row % MARKED_ROWS < 32 ? marks.xz : marks.yw) >> (row % 32) & 1;
    if (signs != uvec2(0)) {
        const float value = signs.y == 0 ? INFINITY : signs.x == 0 ? -INFINITY : NOT_A_NUMBER;
        store_f32(target_address(row) + column * 4, value * multipliers[row]);
    }
}

// For the whole workgroup, before restore_result. `areas` must have an f16x8 for each column.
void mark_non_finite_values() {
    barrier();
    [[dont_unroll]] for (uint column = THREAD; column < VALUE_WIDTH; column += THREADS) {
        areas[column] = uvec4(0);
    }
    barrier();
    [[dont_unroll]] for (uint cell = THREAD; cell < tile.cells; cell += THREADS) {
        if (is_live(cell)) {
            mark_columns_of(cell);
        }
    }
    barrier();
}

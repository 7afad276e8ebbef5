// How a subgroup of the matrix kernel brings its keys and values from the cache to its area, as f16.
// A block's pieces are numbered in the order of their use: the keys, then the values band by band.

// Columns past the width repeat the last f16x8. They meet zeros in the queries, or are never stored.
uvec4 fetch_within(uint type, u64 row, uint vec, uint sixty_fours, uint width, uint padded_width) {
    if (width == padded_width) {
        return fetch_vec8(type, row, vec, sixty_fours);
    }
    return fetch_vec8(type, row, min(vec + 8 * sixty_fours, width / 8 - 1), 0);
}

// For a lane's i-th f16x8 of a piece: its cell in the piece, and the f16x8's place in the row, whole 64s aside.
uvec2 key_place(uint i) {
    return uvec2(i * (SUBGROUP_SIZE / 8) + LANE / 8, LANE % 8);
}

uvec2 value_place(uint i) {
    return uvec2(i * (SUBGROUP_SIZE * 8 / STRIP) + LANE / (STRIP / 8), SUBGROUP * (SLICE / 8) + LANE % (STRIP / 8));
}

uint first_cell_of_values(uint piece) {
    return (piece - KEY_PIECES) / STRIPS * BAND;
}

void fetch_piece(uint piece, uint block) {
    FOR(i, LANE_VEC8S) {
        if (piece < KEY_PIECES) {
            const uvec2 place = key_place(i);
            fetched[piece * LANE_VEC8S + i] = fetch_within(KEY_TYPE, key_address(block + SUBGROUP * 16 + place.x),
                                                            place.y, piece, KEY_WIDTH, KEY_PIECES * 64);
        } else {
            const uvec2 place = value_place(i);
            fetched[piece * LANE_VEC8S + i] =
                fetch_within(VALUE_TYPE, value_address(block + first_cell_of_values(piece) + place.x), place.y,
                             (piece - KEY_PIECES) % STRIPS, VALUE_WIDTH, ATTENTION_SUBGROUPS * SLICE);
        }
    }
}

uint staged_value_index(uint i) {
    return OWN_AREA + value_place(i).x * VALUE_STRIDE + LANE % (STRIP / 8);
}

// For f16 values, after a lane has staged them. Beside dequantising, the branch around this would cost more than
// masking every f16x8 does.
void zero_non_finite_values() {
    [[dont_unroll]] for (uint i = 0; i < LANE_VEC8S; i++) {
        areas[staged_value_index(i)] = without_non_finite(areas[staged_value_index(i)], true);
    }
}

// Also fetches the piece that is AHEAD of this one. The values of a dead cell become zeros, since their weight
// of 0 would not stop a NaN; its keys only reach scores that are discarded.
void stage_piece(uint piece, uint block, uint next_block) {
    subgroup_shared_barrier();
    FOR(i, LANE_VEC8S) {
        const uvec4 raw = fetched[piece * LANE_VEC8S + i];
        if (piece < KEY_PIECES) {
            const uvec2 place = key_place(i);
            areas[OWN_AREA + place.x * KEY_STRIDE + place.y] = vec8_as_f16(KEY_TYPE, raw, place.y);
        } else {
            const uvec2 place = value_place(i);
            const uint cell = first_cell_of_values(piece) + place.x;
            const uint live = (cell < 32 ? block_live.x : block_live.y) >> (cell % 32) & 1;
            const uvec4 pairs = vec8_as_f16(VALUE_TYPE, raw, place.y);
            areas[staged_value_index(i)] =
                (is_quantised(VALUE_TYPE) ? without_non_finite(pairs, second_pass) : pairs) & (0 - live);
        }
    }
    fetch_piece((piece + AHEAD) % PIECES, piece + AHEAD < PIECES ? block : next_block);
    if (piece >= KEY_PIECES && !is_quantised(VALUE_TYPE) && second_pass) {
        zero_non_finite_values();
    }
    subgroup_shared_barrier();
}

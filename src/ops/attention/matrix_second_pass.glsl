// A workgroup whose sums are not all finite takes a second pass over its KV split, with zeros for the values that are
// not finite. matrix_non_finite.glsl then puts those back.

shared bool subgroup_is_finite[ATTENTION_SUBGROUPS];

// For the whole workgroup. Weights and values are f16, so the sum of finite sums cannot overflow.
bool sums_are_finite() {
    SumTile tiles = SumTile(0);
    FOR(i, weighted.length()) {
        tiles += weighted[i];
    }
    float total = 0;
    FOR(i, tiles.length()) {
        total += tiles[i];
    }
    const bool finite = subgroupAll((floatBitsToUint(total) & 0x7f800000u) != 0x7f800000u);
    if (LANE == 0) {
        subgroup_is_finite[SUBGROUP] = finite;
    }
    barrier();
    return subgroupAll(subgroup_is_finite[LANE % ATTENTION_SUBGROUPS]);
}

// Follows store_rows, and a lane replaces only what it has stored itself.
void restore_non_finite_values() {
    mark_non_finite_values();
    [[dont_unroll]] for (uint round = 0; round < SLICE / 16; round++) {
        [[dont_unroll]] for (uint i = 0; i < ROWS * 16 / SUBGROUP_SIZE; i++) {
            const uvec2 place = result_place(round, i / 4);
            if (place.x < tile.rows && place.y < VALUE_WIDTH) {
                restore_result(place.x, place.y + i % 4);
            }
        }
    }
}

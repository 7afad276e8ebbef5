// An f16 scale, then two bits for each weight, in order.
#define BLOCK_UNITS 2
#define BLOCK_BYTES 18
#define CODE_ZERO 1

struct Raw {
    uint scale;
    Loose8 pairs;
};

Raw load_raw(u64 block, uint unit) {
    return Raw(weights_u16(block), load_loose8(block + (2 + 8 * unit)));
}

// A byte's nibbles go to the halves of a word, and then each nibble's pairs to the bytes of its half.
uvec4 spread_pairs(uint pairs) {
    return (((bytes_of(pairs) * 0x1001u) & 0x000f000fu) * 0x41u) & 0x03030303u;
}

Unit decode_raw(Raw raw, uint unit) {
    const uvec2 pairs = tighten(raw.pairs);
    return Unit(uvec4[](spread_pairs(pairs.x), spread_pairs(pairs.y)), vec2(half_to_float(raw.scale)), vec2(0));
}

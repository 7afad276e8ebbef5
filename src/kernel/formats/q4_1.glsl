// An f16 scale and an f16 minimum, then nibbles as in q4_0.
#define BLOCK_UNITS 1
#define BLOCK_BYTES 20
#define HAS_OFFSETS

struct Raw {
    uint factors;
    uvec4 nibbles;
};

Raw load_raw(u64 block, uint unit) {
    return Raw(weights_u32(block), load_words(block + 4));
}

Unit decode_raw(Raw raw, uint unit) {
    const vec2 factors = unpackHalf2x16(raw.factors);
    return Unit(split_nibbles(raw.nibbles), factors.xx, -factors.yy);
}

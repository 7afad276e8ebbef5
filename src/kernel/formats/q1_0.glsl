// An f16 scale, then a bit for each weight: set for +1, clear for -1. They decode as +8 and -8.
#define BLOCK_UNITS 4
#define BLOCK_BYTES 18
#define CODE_ZERO 8

struct Raw {
    uint scale;
    uvec2 bits;
};

Raw load_raw(u64 block, uint unit) {
    const u64 bits = block + (2 + 4 * unit);
    return Raw(weights_u16(block), uvec2(weights_u16(bits), weights_u16(bits + 2)));
}

Unit decode_raw(Raw raw, uint unit) {
    return Unit(uvec4[](spread_bits(raw.bits.x), spread_bits(raw.bits.y)), vec2(half_to_float(raw.scale) * 0.125),
                vec2(0));
}

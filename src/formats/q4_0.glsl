// An f16 scale, then 16 bytes: the low nibbles are the first run and the high ones the second.
#define BLOCK_UNITS 1
#define BLOCK_BYTES 18
#define CODE_ZERO 8

struct Raw {
    uint scale;
    Loose16 nibbles;
};

Raw load_raw(u64 block, uint unit) {
    return Raw(load_u16(block), load_loose16(block + 2));
}

Unit decode_raw(Raw raw, uint unit) {
    const uvec4 nibbles = tighten(raw.nibbles);
    return Unit(uvec4[](nibbles & LOW_NIBBLES, (nibbles >> 4) & LOW_NIBBLES), vec2(half_to_float(raw.scale)), vec2(0));
}

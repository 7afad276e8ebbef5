// 128 bytes of nibbles, 64 of top bit pairs, a signed scale for each run, and an f16 factor. Each half of the
// block has 64 bytes of nibbles (low: runs 0-3, high: runs 4-7) and 32 of bit pairs (pair p: runs 2p and 2p + 1).
#define BLOCK_UNITS 8
#define BLOCK_BYTES 210
#define RUN_DISTANCE 4
#define CODE_ZERO 32

struct Raw {
    Loose16 nibbles, tops;
    uvec2 scales;
    uint factor;
};

Raw load_raw(u64 block, uint unit) {
    const u64 scales = block + (192 + unit / 4 * 8 + unit % 4);
    return Raw(load_loose16(block + 16 * unit), load_loose16(block + (128 + unit / 4 * 32 + unit % 2 * 16)),
               uvec2(weights_u8(scales), weights_u8(scales + 4)), weights_u16(block + 208));
}

Unit decode_raw(Raw raw, uint unit) {
    const uvec4 nibbles = tighten(raw.nibbles);
    const uvec4 tops = tighten(raw.tops) >> (unit & 2u);
    return Unit(uvec4[]((nibbles & LOW_NIBBLES) | ((tops << 4) & 0x30303030u),
                        ((nibbles >> 4) & LOW_NIBBLES) | (tops & 0x30303030u)),
                half_to_float(raw.factor) * vec2(bitfieldExtract(ivec2(raw.scales), 0, 8)), vec2(0));
}

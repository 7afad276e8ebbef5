// 32 bytes of third bits (bit g of byte i belongs to weight 32g + i), the bit pairs, a 6-bit scale for each run, and
// an f16 factor. Run r has its scale's low 4 bits in nibble r / 8 of byte r % 8, and the high 2 in pair r / 4 of
// byte 8 + r % 4.
#define BLOCK_BYTES 110
#define CODE_ZERO 4

#include "kernel/formats/bit_pairs.glsl"

struct Raw {
    Loose16 third_bits, pairs;
    Loose4 scale_lows;
    Loose4 tail; // the scales' high bits; its second word has the factor too
};

Raw load_raw(u64 block, uint unit) {
    return Raw(load_loose16(block + unit % 2 * 16), load_loose16(block + (32 + bit_pairs_offset(unit))),
               load_loose4(block + (96 + 2 * (unit & 2u))), load_loose4(block + 104));
}

vec2 scales_of(Raw raw, uint unit) {
    const uint lows = tighten(raw.scale_lows) >> (unit % 2 * 8 + (unit & 4u));
    const uint highs = tighten(raw.tail) >> (unit % 2 * 8 + (unit & 6u));
    const uint both = (lows & 0x000f000fu) | ((highs << 4) & 0x00300030u);
    return half_to_float(raw.tail.words.y >> raw.tail.shift) * vec2(ivec2(both & 0xffffu, both >> 16) - 32);
}

Unit decode_raw(Raw raw, uint unit) {
    const uvec4 low[2] = bit_pairs_of(tighten(raw.pairs), unit);
    const uvec4 third = tighten(raw.third_bits) >> (unit & 6u);
    return Unit(uvec4[](low[0] | ((third << 2) & 0x04040404u), low[1] | ((third << 1) & 0x04040404u)),
                scales_of(raw, unit), vec2(0));
}

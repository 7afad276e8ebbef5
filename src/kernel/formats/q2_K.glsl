// A byte for each run (low nibble: scale, high: offset), the bit pairs, and f16 factors for scales and offsets.
#define BLOCK_BYTES 84
#define HAS_OFFSETS

#include "kernel/formats/bit_pairs.glsl"

struct Raw {
    uint scales; // of four runs
    uvec4 pairs;
    uint factors;
};

Raw load_raw(u64 block, uint unit) {
    return Raw(weights_u32(block + unit / 2 * 4), load_words(block + (16 + bit_pairs_offset(unit))), weights_u32(block + 80));
}

Unit decode_raw(Raw raw, uint unit) {
    const uvec4 fields = (uvec4(raw.scales >> (unit % 2 * 8)) >> uvec4(0, 16, 4, 20)) & 15u;
    const vec2 factors = unpackHalf2x16(raw.factors);
    return Unit(bit_pairs_of(raw.pairs, unit), factors.x * vec2(fields.xy), factors.y * vec2(fields.zw));
}

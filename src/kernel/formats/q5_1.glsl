// An f16 scale and an f16 minimum, 4 bytes of fifth bits, and 16 of nibbles.
#define BLOCK_UNITS 1
#define BLOCK_BYTES 24
#define HAS_OFFSETS

#include "kernel/formats/fifth_bits.glsl"

struct Raw {
    uvec2 head;
    uvec4 nibbles;
};

Raw load_raw(u64 block, uint unit) {
    return Raw(weights_u32x2(block), uvec4(weights_u32x2(block + 8), weights_u32x2(block + 16)));
}

Unit decode_raw(Raw raw, uint unit) {
    const vec2 factors = unpackHalf2x16(raw.head.x);
    return Unit(with_fifth_bits(raw.nibbles, raw.head.y), factors.xx, -factors.yy);
}

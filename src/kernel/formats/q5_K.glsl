// As q4_K, with 32 bytes of fifth bits after the head: bit g of byte i belongs to weight i of group g.
#define BLOCK_UNITS 8
#define BLOCK_BYTES 176
#define RUN_DISTANCE 2
#define HAS_OFFSETS

#include "kernel/formats/k_scales.glsl"

struct Raw {
    uvec4 head, fifth_bits, nibbles;
};

Raw load_raw(u64 block, uint unit) {
    return Raw(weights_u32x4(block), weights_u32x4(block + 16 + 16 * (unit % 2)), weights_u32x4(block + 48 + 16 * unit));
}

Unit decode_raw(Raw raw, uint unit) {
    const uvec4 fifth = raw.fifth_bits >> (unit & 6u);
    return with_k_scales((raw.nibbles & LOW_NIBBLES) | ((fifth << 4) & 0x10101010u),
                         ((raw.nibbles >> 4) & LOW_NIBBLES) | ((fifth << 3) & 0x10101010u), raw.head, unit / 2);
}

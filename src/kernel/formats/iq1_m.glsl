// The low bytes of 32 grid indices, a nibble for each (its high 3 bits, and the sign of the 1/8), then four 16-bit
// fields: the 3-bit scales of four runs, and a nibble of the block's f16 factor.
#define BLOCK_BYTES 56

#include "kernel/formats/ternary_grid.glsl"

struct Raw {
    uint lows, nibbles;
    uvec2 fields;
};

Raw load_raw(u64 block, uint unit) {
    return Raw(weights_u32(block + 4 * unit), weights_u16(block + (32 + 2 * unit)), weights_u32x2(block + 48));
}

Unit decode_raw(Raw raw, uint unit) {
    const uvec4 nibbles = uvec4(raw.nibbles) >> uvec4(0, 4, 8, 12);
    const uint tops = ((raw.fields.x >> 12) & 0x000f000fu) | ((raw.fields.y >> 4) & 0x0f000f00u);
    const uint scales = (unit < 4 ? raw.fields.x : raw.fields.y) >> (8 * (unit & 2u) + 6 * (unit % 2));
    return ternary_unit(raw.lows, nibbles, nibbles >> 3, half_to_float(tops | (tops >> 12)), uvec2(scales, scales >> 3));
}

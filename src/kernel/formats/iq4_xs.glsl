// An f16 factor, the high 2 and then the low 4 bits of each unit's scale, and 16 bytes a unit as in iq4_nl.
#define BLOCK_UNITS 8
#define BLOCK_BYTES 136
#define CODE_ZERO 0
#define NIBBLE_TABLE kvalues_iq4nl

#include "kernel/formats/nibble_table.glsl"

struct Raw {
    uvec2 head;
    uvec4 nibbles;
};

Raw load_raw(u64 block, uint unit) {
    const u64 nibbles = block + (8 + 16 * unit);
    return Raw(weights_u32x2(block), uvec4(weights_u32x2(nibbles), weights_u32x2(nibbles + 8)));
}

Unit decode_raw(Raw raw, uint unit) {
    const uint scale = ((raw.head.y >> (4 * unit)) & 15u) | ((raw.head.x >> (12 + 2 * unit)) & 0x30u);
    return Unit(look_up_nibbles(raw.nibbles), vec2(half_to_float(raw.head.x) * float(int(scale) - 32)), vec2(0));
}

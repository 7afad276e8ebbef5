// An f16 factor, the low bytes of 32 grid indices, then 16 bits for each unit: the high 3 bits of its four indices,
// a 3-bit scale, and the sign of the 1/8.
#define BLOCK_BYTES 50

#include "kernel/formats/ternary_grid.glsl"

struct Raw {
    uint factor;
    Loose4 lows;
    uint fields;
};

Raw load_raw(u64 block, uint unit) {
    return Raw(weights_u16(block), load_loose4(block + (2 + 4 * unit)), weights_u16(block + (34 + 2 * unit)));
}

Unit decode_raw(Raw raw, uint unit) {
    return ternary_unit(tighten(raw.lows), uvec4(raw.fields) >> uvec4(0, 3, 6, 9), uvec4(raw.fields >> 15),
                        half_to_float(raw.factor), uvec2(raw.fields >> 12));
}

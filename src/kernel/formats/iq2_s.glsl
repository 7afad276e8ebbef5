// An f16 factor, the low bytes of 32 grid indices, 32 bytes of signs, the high 2 bits of each index, and a 4-bit
// scale for each run.
#define BLOCK_BYTES 82

#include "kernel/formats/signed_grid.glsl"

struct Raw {
    uint factor;
    Loose4 lows, signs;
    uint highs, scales;
};

Raw load_raw(u64 block, uint unit) {
    return Raw(weights_u16(block), load_loose4(block + (2 + 4 * unit)), load_loose4(block + (34 + 4 * unit)),
               weights_u8(block + (66 + unit)), weights_u8(block + (74 + unit)));
}

Unit decode_raw(Raw raw, uint unit) {
    const uvec4 indices = bytes_of(tighten(raw.lows)) | ((uvec4(raw.highs) << uvec4(8, 6, 4, 2)) & 0x300u);
    const uint signs = tighten(raw.signs);
    uvec2 eights[4];
    [[unroll]] for (uint i = 0; i < 4; i++) {
        eights[i] = with_signs(grid_eight(indices[i]), signs >> (8 * i));
    }
    return grid_unit(eights, half_to_float(raw.factor) * 0.125, uvec2(raw.scales & 15u, raw.scales >> 4));
}

// An f16 factor, the low bytes of 64 grid indices, their ninth bits, 32 bytes of signs, and a 4-bit scale for each unit.
#define BLOCK_BYTES 110

#include "kernel/formats/signed_grid.glsl"

struct Raw {
    uint factor;
    Loose8 lows;
    uint highs;
    Loose4 signs;
    uint scales;
};

Raw load_raw(u64 block, uint unit) {
    return Raw(weights_u16(block), load_loose8(block + (2 + 8 * unit)), weights_u8(block + (66 + unit)),
               load_loose4(block + (74 + 4 * unit)), weights_u8(block + (106 + unit / 2)));
}

Unit decode_raw(Raw raw, uint unit) {
    const uvec2 lows = tighten(raw.lows);
    const uint signs = tighten(raw.signs);
    uvec2 eights[4];
    [[unroll]] for (uint i = 0; i < 4; i++) {
        const uvec2 pair =
            bytes_of(lows[i / 2] >> (i % 2 * 16)).xy | ((uvec2(raw.highs) << (uvec2(8, 7) - 2 * i)) & 0x100u);
        eights[i] = with_signs(uvec2(grid_four(pair.x), grid_four(pair.y)), signs >> (8 * i));
    }
    return grid_unit(eights, half_to_float(raw.factor), uvec2((raw.scales >> (unit % 2 * 4)) & 15u));
}

// An f16 factor, 16 bits for each eight weights (a 9-bit grid index and 7 signs), and a 4-bit scale for each run.
#define BLOCK_BYTES 74

#include "kernel/formats/signed_grid.glsl"

struct Raw {
    uint factor;
    Loose8 fields;
    uint scales;
};

Raw load_raw(u64 block, uint unit) {
    return Raw(weights_u16(block), load_loose8(block + (2 + 8 * unit)), weights_u8(block + (66 + unit)));
}

Unit decode_raw(Raw raw, uint unit) {
    const uvec2 fields = tighten(raw.fields);
    uvec2 eights[4];
    [[unroll]] for (uint i = 0; i < 4; i++) {
        const uint field = fields[i / 2] >> (i % 2 * 16);
        eights[i] = with_even_signs(grid_eight(field & 511u), field >> 9);
    }
    return grid_unit(eights, half_to_float(raw.factor) * 0.125, uvec2(raw.scales & 15u, raw.scales >> 4));
}

// An f16 factor, then 8 bytes for each unit: four grid indices, four fields of 7 signs, and a 4-bit scale.
#define BLOCK_BYTES 66

#include "kernel/formats/signed_grid.glsl"

struct Raw {
    uint factor;
    Loose8 fields;
};

Raw load_raw(u64 block, uint unit) {
    return Raw(weights_u16(block), load_loose8(block + (2 + 8 * unit)));
}

Unit decode_raw(Raw raw, uint unit) {
    const uvec2 fields = tighten(raw.fields);
    uvec2 eights[4];
    [[unroll]] for (uint i = 0; i < 4; i++) {
        eights[i] = with_even_signs(grid_eight(bytes_of(fields.x)[i]), fields.y >> (7 * i));
    }
    return grid_unit(eights, half_to_float(raw.factor) * 0.125, uvec2(fields.y >> 28));
}

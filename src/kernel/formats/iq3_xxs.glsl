// An f16 factor, 64 grid indices, then a word for each unit: four fields of 7 signs, and a 4-bit scale.
#define BLOCK_BYTES 98

#include "kernel/formats/signed_grid.glsl"

struct Raw {
    uint factor;
    Loose8 indices;
    Loose4 fields;
};

Raw load_raw(u64 block, uint unit) {
    return Raw(weights_u16(block), load_loose8(block + (2 + 8 * unit)), load_loose4(block + (66 + 4 * unit)));
}

Unit decode_raw(Raw raw, uint unit) {
    const uvec2 indices = tighten(raw.indices);
    const uint fields = tighten(raw.fields);
    uvec2 eights[4];
    [[unroll]] for (uint i = 0; i < 4; i++) {
        const uvec2 pair = bytes_of(indices[i / 2] >> (i % 2 * 16)).xy;
        eights[i] = with_even_signs(uvec2(grid_four(pair.x), grid_four(pair.y)), fields >> (7 * i));
    }
    return grid_unit(eights, half_to_float(raw.factor) * 0.25, uvec2(fields >> 28));
}

// An unsigned E4M3 scale for each run, then 8 bytes for each: E2M1 floats as in mxfp4, the low nibbles first.
#define BLOCK_UNITS 2
#define BLOCK_BYTES 36

#include "kernel/formats/fp4.glsl"

struct Raw {
    uint scales;
    uvec4 nibbles;
};

Raw load_raw(u64 block, uint unit) {
    return Raw(weights_u16(block + 2 * unit), load_words(block + (4 + 16 * unit)));
}

// Halved, for the doubled values. Like ggml, this ignores the sign bit and reads 0x7f as zero.
vec2 scales_of(uint scales) {
    const vec2 over_256 = unpackHalf2x16(((scales << 7) & 0x3f80u) | ((scales << 15) & 0x3f800000u));
    return mix(over_256 * 128, vec2(0), equal(bytes_of(scales).xy, uvec2(0x7f)));
}

Unit decode_raw(Raw raw, uint unit) {
    const uvec4 codes[2] = decode_fp4(raw.nibbles);
    return Unit(uvec4[](uvec4(codes[0].xy, codes[1].xy), uvec4(codes[0].zw, codes[1].zw)), scales_of(raw.scales),
                vec2(0));
}

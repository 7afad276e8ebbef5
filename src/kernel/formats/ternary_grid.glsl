// What iq1_s and iq1_m share. CODEBOOK is a grid of 2048 words, each eight values from -1 to 1, stored plus one: the
// first four in bits 3-4 of the bytes, and the rest in bits 5-6. A weight is such a value plus or minus 1/8, so codes
// count in eighths.
#define BLOCK_UNITS 8
#define CODE_ZERO 9

// The lowest bit of `lowered` is set for minus 1/8.
uvec2 ternary_eight(uint index, uint lowered) {
    const uint entry = codebook_u32(index);
    return (uvec2(entry, entry >> 2) & 0x18181818u) | ((lowered & 1u) == 0 ? 0x02020202u : 0u);
}

// Each index has its low 8 bits in a byte of `lows`, and its other 3 at the bottom of a component of `highs`.
// `scales` has a 3-bit scale at the bottom for each run.
Unit ternary_unit(uint lows, uvec4 highs, uvec4 lowered, float factor, uvec2 scales) {
    const uvec4 indices = bytes_of(lows) | ((highs << 8) & 0x700u);
    return Unit(uvec4[](uvec4(ternary_eight(indices.x, lowered.x), ternary_eight(indices.y, lowered.y)),
                        uvec4(ternary_eight(indices.z, lowered.z), ternary_eight(indices.w, lowered.w))),
                factor * 0.125 * vec2(2 * (scales & 7u) + 1), vec2(0));
}

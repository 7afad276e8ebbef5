// What the iq2 and iq3 formats share. CODEBOOK is a grid: a table of groups of 8 or 4 magnitudes, none of them zero.
// Each eight weights have a sign bit apiece, set for negative, and scales are odd multiples of the block's factor.
#define BLOCK_UNITS 8

uvec2 grid_eight(uint index) {
    return codebook_u32x2(index);
}

uint grid_four(uint index) {
    return codebook_u32(index);
}

// The eighth sign is the lowest bit of `eighth`. No magnitude is zero, so negating one carries nothing to the next.
uvec2 negate_eight(uvec2 magnitudes, uint seven_signs, uint eighth) {
    const uint spread = seven_signs * BIT_SPREADER + (eighth << 28);
    const uvec2 negative = uvec2(spread, spread >> 4) & 0x01010101u;
    return (magnitudes ^ (negative * 0xffu)) + negative;
}

// The low 8 bits are the signs.
uvec2 with_signs(uvec2 magnitudes, uint signs) {
    return negate_eight(magnitudes, signs & 0x7fu, signs >> 7);
}

// The low 7 bits are signs, and the eighth makes the count of negatives even.
uvec2 with_even_signs(uvec2 magnitudes, uint signs) {
    return negate_eight(magnitudes, signs & 0x7fu, uint(bitCount(signs & 0x7fu)));
}

// `scales` holds a 4-bit scale for each run.
Unit grid_unit(uvec2 eights[4], float factor, uvec2 scales) {
    return Unit(uvec4[](uvec4(eights[0], eights[1]), uvec4(eights[2], eights[3])), factor * vec2(2 * scales + 1),
                vec2(0));
}

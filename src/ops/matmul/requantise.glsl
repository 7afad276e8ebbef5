// Requantises weights to signed bytes with one scale for a group of four units, which four neighbouring lanes hold.

// What the largest weight that the units could hold becomes. The largest codes of most formats divide it, so that
// their units with the largest scale stay exact.
const float REQUANTISED_PEAK = 120;

// The sum has the rounded product in its low bits.
uint rounded_product(float a, float b, float addend) {
    precise float shifted = fma(a, b, INT8_SUM_BIAS + addend);
    return floatBitsToUint(shifted) - floatBitsToUint(INT8_SUM_BIAS);
}

// code * factor + addend, in 256ths, for two codes at a time. A negative result borrows a 256th from its neighbour.
uvec4 rescale_bytes(uvec4 codes, uint factor, uint addend) {
    const uvec4 even = (codes & 0x00ff00ffu) * factor + addend * 0x10001u;
    const uvec4 odd = ((codes >> 8) & 0x00ff00ffu) * factor + addend * 0x10001u;
    return merge_bits(0xff00ff00u, even >> 8, odd);
}

// A bound is the bits of a float that, times BOUND_UNIT, is as large as any weight could be. Compared as bits, a NaN is
// the largest, and so reaches the results.
#ifdef HAS_OFFSETS
const float BOUND_UNIT = 1;
#else
const float BOUND_UNIT = CODE_PEAK;
#endif
const uint LEAST_BOUND = (127 - 110) << 23; // 2^-110, which keeps the factors finite

uint bound_of_group(Unit unit) {
#ifdef HAS_OFFSETS
    const vec2 half_ranges = unit.scale * (0.5 * CODE_PEAK);
    const uvec2 bounds = floatBitsToUint(abs(half_ranges - unit.offset) + abs(half_ranges));
#else
    const uvec2 bounds = floatBitsToUint(unit.scale) & 0x7fffffffu;
#endif
    uint bound = max(max(bounds.x, bounds.y), LEAST_BOUND);
    bound = max(bound, subgroupShuffleXor(bound, 1));
    return max(bound, subgroupShuffleXor(bound, 2));
}

// Times INT8_128_HEADROOM.
float requantised_scale(uint bound) {
    return uintBitsToFloat(bound) * (BOUND_UNIT / REQUANTISED_PEAK * INT8_128_HEADROOM);
}

uvec4 requantise(Unit unit, uint side, uint bound) {
    const float to_256ths = (256 * REQUANTISED_PEAK / BOUND_UNIT) / uintBitsToFloat(bound);
    const uint factor = rounded_product(unit.scale[side], to_256ths, 0);
#ifdef HAS_OFFSETS
    return rescale_bytes(unit.codes[side], factor, rounded_product(-unit.offset[side], to_256ths, 128));
#elif CODE_ZERO == 0 // the codes have signs
    return rescale_bytes(unit.codes[side] ^ 0x80808080u, factor, 128 - 128 * factor);
#else
    return rescale_bytes(unit.codes[side], factor, 128 - CODE_ZERO * factor);
#endif
}

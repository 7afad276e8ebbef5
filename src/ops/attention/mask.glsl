// A mask is read as f16x8s: four pairs of f16 values.

const uint MASKED_PAIR = 0xfc00fc00u; // -infinity twice

// On the bits, since a driver may assume that it never compares an infinity.
bool is_masked(float mask) {
    return floatBitsToUint(mask) == 0xff800000u;
}

// A bit for each cell that is not masked. `unmasked` is the f16x8 XOR MASKED_PAIR, or several of those ORed.
uint open_bits(uvec4 unmasked) {
    const uvec4 pairs = (min(unmasked & 0xffffu, 1u) | min(unmasked >> 16, 1u) << 1) << uvec4(0, 2, 4, 6);
    return pairs.x | pairs.y | pairs.z | pairs.w;
}

// The sign bit of each f16 that is minus infinity.
uvec4 masked_signs(uvec4 pairs) {
    const uvec4 unmasked = pairs ^ MASKED_PAIR;
    return ~(((unmasked & 0x7fff7fffu) + 0x7fff7fffu) | unmasked) & 0x80008000u;
}

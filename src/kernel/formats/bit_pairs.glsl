// The 64 bytes of bit pairs in q2_K, q3_K and tq2_0. Each half of the block has 32 bytes, and pair p of those holds
// runs 2p and 2p + 1. A unit takes two neighbouring pairs of 16 bytes.
#define BLOCK_UNITS 8
#define RUN_DISTANCE 2

uint bit_pairs_offset(uint unit) {
    return unit / 4 * 32 + unit % 2 * 16;
}

uvec4[2] bit_pairs_of(uvec4 bytes, uint unit) {
    const uvec4 pairs = bytes >> (2 * (unit & 2u));
    return uvec4[](pairs & 0x03030303u, (pairs >> 2) & 0x03030303u);
}

// What formats of blocks decode into, and the loads that they share.

// weight = scale * (code - CODE_ZERO) - offset, for each of two runs.
struct BlockUnit {
    uvec4 codes[2]; // 16 signed bytes a run, the first weight in the lowest byte
    vec2 scale;
    vec2 offset;
};
#define Unit BlockUnit

const uint LOW_NIBBLES = 0x0f0f0f0fu;

// 16 bytes at any address, fetched as the aligned words around them. Buffers have slack for the last word.
struct Loose16 {
    uvec4 words;
    uint last;
    uint shift; // in bits
};

Loose16 load_loose16(u64 address) {
    const u64 start = address & ~3ul;
    return Loose16(uvec4(load_u32(start), load_u32(start + 4), load_u32(start + 8), load_u32(start + 12)),
                   load_u32(start + 16), (uint(address) & 3u) * 8);
}

uint funnel_shift(uint low, uint high, uint bits) {
    return uint(packUint2x32(uvec2(low, high)) >> (bits & 31u));
}

uvec4 tighten(Loose16 loose) {
    const uvec4 next = uvec4(loose.words.yzw, loose.last);
    uvec4 words;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        words[i] = funnel_shift(loose.words[i], next[i], loose.shift);
    }
    return words;
}

float half_to_float(uint bits) {
    return unpackHalf2x16(bits).x;
}

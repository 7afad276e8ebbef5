// What formats of blocks decode into, and the loads that they share.
#include "kernel/glsl/quirks.glsl"

// weight = scale * (code - CODE_ZERO) - offset, for each of two runs.
struct BlockUnit {
    uvec4 codes[2]; // 16 signed bytes a run, the first weight in the lowest byte
    vec2 scale;
    vec2 offset;
};
#define Unit BlockUnit

const uint LOW_NIBBLES = 0x0f0f0f0fu;

// 16 bytes at a multiple of 4.
uvec4 load_words(u64 address) {
    return uvec4(weights_u32(address), weights_u32(address + 4), weights_u32(address + 8), weights_u32(address + 12));
}

// A mask of 64 bits counts as packing too.
const bool AVOIDS_PACKING = (QUIRKS & QUIRK_PACKING_CRASH) != 0 && SUBGROUP_SIZE == 16;
const bool AVOIDS_WIDE_SHIFTS = (QUIRKS & QUIRK_SLOW_WIDE_SHIFTS) != 0 ? true : AVOIDS_PACKING;

u64 word_start(u64 address) {
    return AVOIDS_PACKING ? address - (uint(address) & 3u) : address & ~3ul;
}

// 4, 8 or 16 bytes at any address, fetched as the aligned words around them. Buffers have slack for the last word.
struct Loose4 {
    uvec2 words;
    uint shift; // in bits
};
struct Loose8 {
    uvec3 words;
    uint shift;
};
struct Loose16 {
    uvec4 words;
    uint last;
    uint shift;
};

Loose4 load_loose4(u64 address) {
    const u64 start = word_start(address);
    return Loose4(uvec2(weights_u32(start), weights_u32(start + 4)), (uint(address) & 3u) * 8);
}

Loose8 load_loose8(u64 address) {
    const Loose4 first = load_loose4(address);
    return Loose8(uvec3(first.words, weights_u32(word_start(address) + 8)), first.shift);
}

Loose16 load_loose16(u64 address) {
    const u64 start = word_start(address);
    return Loose16(load_words(start), weights_u32(start + 16), (uint(address) & 3u) * 8);
}

// By 0 to 32 bits.
uint funnel_shift(uint low, uint high, uint bits) {
    if (AVOIDS_WIDE_SHIFTS) {
        // A bit selection and a rotation, since the words of one load share the mask.
        const uint mask = bits == 32 ? ~0u : (1u << bits) - 1, merged = (high & mask) | (low & ~mask);
        return (merged >> (bits & 31)) | (merged << ((32 - bits) & 31));
    }
    return uint(packUint2x32(uvec2(low, high)) >> bits);
}

uint tighten(Loose4 loose) {
    return funnel_shift(loose.words.x, loose.words.y, loose.shift);
}

uvec2 tighten(Loose8 loose) {
    return uvec2(tighten(Loose4(loose.words.xy, loose.shift)), tighten(Loose4(loose.words.yz, loose.shift)));
}

// The five words also hold 17 bytes, or 18 from an even address: a head of 1 or 2 bytes, and the 16 returned here.
uvec4 tighten_after(Loose16 loose, uint head_bytes) {
    const uint shift = loose.shift + 8 * head_bytes;
    return uvec4(tighten(Loose8(loose.words.xyz, shift)), tighten(Loose8(uvec3(loose.words.zw, loose.last), shift)));
}

// In the low bits.
uint head_of(Loose16 loose) {
    return loose.words.x >> loose.shift;
}

uvec4 tighten(Loose16 loose) {
    return tighten_after(loose, 0);
}

uvec4 bytes_of(uint word) {
    return (uvec4(word) >> uvec4(0, 8, 16, 24)) & 0xffu;
}

// The low nibbles of 16 bytes as one run, and the high ones as the other.
uvec4[2] split_nibbles(uvec4 bytes) {
    return uvec4[](bytes & LOW_NIBBLES, (bytes >> 4) & LOW_NIBBLES);
}

// A product with this lays four copies of a field 7 bits apart, which puts its bit i in byte i.
const uint BIT_SPREADER = 0x00204081u;

// The low 16 bits, each as bit 4 of a byte.
uvec4 spread_bits(uint bits) {
    const uvec4 nibbles = uvec2(bits, bits >> 8).xxyy & uvec2(0x0fu, 0xf0u).xyxy;
    return (nibbles * uvec2(BIT_SPREADER << 4, BIT_SPREADER).xyxy) & 0x10101010u;
}

// Of the low 16 bits.
float half_to_float(uint bits) {
    return unpackHalf2x16(bits).x;
}

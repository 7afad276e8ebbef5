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

// A kernel may define VECTOR_BYTES as a constant of 8 or 16. Loose16 then takes fewer, wider loads, and some selections.
#ifndef VECTOR_BYTES
#define VECTOR_BYTES 4u
#endif

// 4, 8 or 16 bytes at any address, fetched as the aligned words or vectors around them. Buffers have slack for the last.
struct Loose4 {
    uvec2 words;
    uint shift; // in bits
};
struct Loose8 {
    uvec3 words;
    uint shift;
};
struct Loose16 {
    uvec4 words, more;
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

// From `skip` bytes past the address, a multiple of 16. Neighbouring calls then share the loads that overlap.
Loose16 load_loose16(u64 address, uint skip) {
    const uint skew = uint(address) & (VECTOR_BYTES - 1), shift = 8 * skew;
    const u64 start = VECTOR_BYTES == 4 ? word_start(address) : address - skew;
    if (VECTOR_BYTES == 16) {
        return Loose16(weights_u32x4(start + skip), weights_u32x4(start + (skip + 16)), shift);
    }
    if (VECTOR_BYTES == 8) {
        return Loose16(uvec4(weights_u32x2(start + skip), weights_u32x2(start + (skip + 8))),
                       uvec4(weights_u32x2(start + (skip + 16)), 0, 0), shift);
    }
    return Loose16(load_words(start + skip), uvec4(weights_u32(start + (skip + 16)), 0, 0, 0), shift);
}

Loose16 load_loose16(u64 address) {
    return load_loose16(address, 0);
}

// Drops the whole words before the bytes.
Loose16 from_first_word(Loose16 loose) {
    if (VECTOR_BYTES == 16) {
        const bool skips = (loose.shift & 64) != 0;
        loose.words = mix(loose.words, uvec4(loose.words.zw, loose.more.xy), bvec4(skips));
        loose.more.xy = mix(loose.more.xy, loose.more.zw, bvec2(skips));
    }
    if (VECTOR_BYTES >= 8) {
        const bool skips = (loose.shift & 32) != 0;
        loose.words = mix(loose.words, uvec4(loose.words.yzw, loose.more.x), bvec4(skips));
        loose.more.x = skips ? loose.more.y : loose.more.x;
        loose.shift &= 31;
    }
    return loose;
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

uvec2 funnel_shift(uvec3 words, uint bits) {
    return uvec2(funnel_shift(words.x, words.y, bits), funnel_shift(words.y, words.z, bits));
}

uvec2 tighten(Loose8 loose) {
    return funnel_shift(loose.words, loose.shift);
}

// Five words also hold 17 bytes, or 18 from an even address: a head of 1 or 2 bytes, and the 16 returned here.
uvec4 tighten_after(Loose16 loose, uint head_bytes) {
    loose = from_first_word(loose);
    const uint shift = loose.shift + 8 * head_bytes;
    return uvec4(funnel_shift(loose.words.xyz, shift), funnel_shift(uvec3(loose.words.zw, loose.more.x), shift));
}

// In the low bits.
uint head_of(Loose16 loose) {
    loose = from_first_word(loose);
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

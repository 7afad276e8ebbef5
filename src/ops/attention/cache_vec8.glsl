// Loads a vec8, eight neighbouring elements of a cache row, for the types that are read in place. Neighbouring lanes
// take neighbouring vec8s, which keeps loads dense where a row is too short for the units of
// kernel/formats/format.glsl. f16 rows are aligned to 16 bytes. Quantised rows are whole pairs of blocks, and aligned
// to 4 bytes.

#include "kernel/glsl/element.glsl"

bool is_quantised(uint type) {
    return type == CACHE_Q8_0 || type == CACHE_Q4_0;
}

// Only loads, so that it can be issued early. The vec8 is number `vec + 8 * sixty_fours` of its row:
// a constant `sixty_fours` costs no arithmetic.
uvec4 fetch_vec8(uint type, u64 row, uint vec, uint sixty_fours) {
    if (type == ELEMENT_F16) {
        return load_u32x4(row + vec * 16 + sixty_fours * 128);
    }
    const uint block_bytes = type == CACHE_Q8_0 ? 34 : 18, block = vec / 4 * block_bytes;
    const uint codes = block + 2 + vec % (type == CACHE_Q8_0 ? 4 : 2) * 8, skip = sixty_fours * 2 * block_bytes;
    // The codes of a pair's first block start in the middle of a word, and so touch three.
    const u64 last_word = row + ((codes + 7) & ~3u) + skip;
    return uvec4(load_u32(last_word - 8), load_u32(last_word - 4), load_u32(last_word), load_u16(row + block + skip));
}

// A value is (its byte here - code_zero) times the f16 scale in `fetched.w`.
uvec2 vec8_codes(uint type, uvec4 fetched, uint vec) {
    const uvec2 bytes = (vec & 4) == 0 ? fetched.xy >> 16 | fetched.yz << 16 : fetched.yz;
    return type == CACHE_Q8_0 ? bytes ^ 0x80808080u : bytes >> ((vec & 2) * 2) & 0x0f0f0f0fu;
}

float code_zero(uint type) {
    return type == CACHE_Q8_0 ? 128 : 8;
}

mat2x4 unpack_f16x8(uvec4 pairs) {
    return mat2x4(unpackHalf2x16(pairs.x), unpackHalf2x16(pairs.y), unpackHalf2x16(pairs.z), unpackHalf2x16(pairs.w));
}

mat2x4 vec8_values(uint type, uvec4 fetched, uint vec) {
    if (type == ELEMENT_F16) {
        return unpack_f16x8(fetched);
    }
    const uvec2 codes = vec8_codes(type, fetched, vec);
    const uvec4 shifts = uvec4(0, 8, 16, 24);
    return (mat2x4(codes.xxxx >> shifts & 0xffu, codes.yyyy >> shifts & 0xffu) - code_zero(type)) *
           unpackHalf2x16(fetched.w).x;
}

// Also for f32 and bf16, if their rows are aligned to 16 bytes.
mat2x4 load_aligned_vec8(uint type, u64 row, uint vec) {
    if (is_quantised(type)) {
        return vec8_values(type, fetch_vec8(type, row, vec, 0), vec);
    }
    const u64 address = row + vec * 8 * element_bytes(type);
    return mat2x4(load_elements(type, 4, address), load_elements(type, 4, address + 4 * element_bytes(type)));
}

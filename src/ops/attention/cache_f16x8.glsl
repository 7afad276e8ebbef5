// The vec8s of cache_vec8.glsl as f16x8s, for the kernels that compute in f16.

uvec4 pack_f16x8(mat2x4 values) {
    const f16vec4 low = f16vec4(values[0]), high = f16vec4(values[1]);
    return uvec4(packFloat2x16(low.xy), packFloat2x16(low.zw), packFloat2x16(high.xy), packFloat2x16(high.zw));
}

uvec4 vec8_as_f16(uint type, uvec4 raw, uint vec) {
    if (!is_quantised(type)) {
        return raw;
    }
    // 0x6400 is 1024, whose last place is 1.
    const uvec4 codes = vec8_codes(type, raw, vec).xxyy >> uvec4(0, 16, 0, 16);
    uvec4 pairs = (codes & 0xffu) | (codes & 0xff00u) << 8 | 0x64006400u;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        precise const f16vec2 pair = (unpackFloat2x16(pairs[i]) - float16_t(1024 + code_zero(type))) * unpackFloat2x16(raw.w).x;
        pairs[i] = packFloat2x16(pair);
    }
    return pairs;
}

// The top bit of each f16 that is NaN or infinite; no bits unless it `applies`.
uvec4 non_finite_bits(uvec4 pairs, bool applies) {
    return ((pairs & 0x7c007c00u) + (applies ? 0x04000400u : 0)) & 0x80008000u;
}

uvec4 without_non_finite(uvec4 pairs, bool applies) {
    return pairs & ~((non_finite_bits(pairs, applies) >> 15) * 0xffffu);
}

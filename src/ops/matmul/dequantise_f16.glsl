// Dequantises weights to f16, eight to a uvec4. Within each four the order is 0, 2, 1, 3, which is the order in
// which bytes unpack most cheaply; convert_input_f16.comp lays activations out to match.
//
// Rows are multiplied by a power of two first. USUAL_FACTOR suits every trained model; a kernel tracks each row's
// peak, and repeats its work with factor_for_peak if one was out of range.

#ifdef STORED_AS_F16
const float USUAL_FACTOR = 1;
#else
const float USUAL_FACTOR = 64;
#endif

#ifdef ELEMENT_BYTES
const vec2 USUAL_PEAKS = vec2(exp2(-14.0), 512);
#else
const vec2 USUAL_PEAKS = vec2(exp2(-22.0), 2); // of scales, which multiply codes of up to 128
#endif

// Two f16s of 1152, in a form that a compiler must keep in a register: a mask and a flip are then one instruction.
uint f16x2_of_1152;

void start_dequantising() {
    f16x2_of_1152 = min(args.f16x2_of_1152, 0x64806480u + LANE);
}

bool peak_is_usual(float peak) {
    return peak == 0 || (USUAL_PEAKS.x <= peak && peak < USUAL_PEAKS.y);
}

// Brings the peak between 64 and 128.
float factor_for_peak(uint peak_bits) {
    return uintBitsToFloat((260u - clamp(peak_bits >> 23, 8u, 254u)) << 23);
}

#if defined(STORED_AS_F16)

uvec4 dequantise_f16x8(Unit unit, uint eighth, float factor, inout float peak) {
    const uvec4 words = unit.chunks[eighth];
    return uvec4((words.x & 0xffffu) | (words.y << 16), (words.x >> 16) | (words.y & 0xffff0000u),
                 (words.z & 0xffffu) | (words.w << 16), (words.z >> 16) | (words.w & 0xffff0000u));
}

#elif defined(ELEMENT_BYTES)

uvec4 dequantise_f16x8(Unit unit, uint eighth, float factor, inout float peak) {
    const vec4 low = unit_vec4(unit, eighth / 2, eighth % 2 * 2), high = unit_vec4(unit, eighth / 2, eighth % 2 * 2 + 1);
    const vec4 larger = max(abs(low), abs(high));
    peak = max(peak, max(max(larger.x, larger.y), max(larger.z, larger.w)));
    return uvec4(packHalf2x16(low.xz * factor), packHalf2x16(low.yw * factor), packHalf2x16(high.xz * factor),
                 packHalf2x16(high.yw * factor));
}

#else

// Bytes 0 and 2 of `codes`. A signed byte with its top bit flipped, under the exponent of 1024, is 1152 + code.
uint dequantise_f16x2(uint codes, f16vec2 scale, f16vec2 offset) {
#ifdef FLOAT_CODE_UNIT
    precise f16vec2 centred = unpackFloat2x16((codes << 8) & 0xff00ff00u) * f16vec2(FLOAT_CODE_UNIT);
#else
    precise f16vec2 centred = unpackFloat2x16((codes & 0x00ff00ffu) ^ f16x2_of_1152) - f16vec2(1152 + CODE_ZERO);
#endif
#ifdef HAS_OFFSETS
    return packFloat2x16(fma(centred, scale, -offset));
#else
    return packFloat2x16(centred * scale);
#endif
}

uvec4 dequantise_f16x8(Unit unit, uint eighth, float factor, inout float peak) {
    const uint side = eighth / 2;
    if (eighth % 2 == 0) {
#ifdef HAS_OFFSETS
        peak = max(peak, fma(abs(unit.offset[side]), 1.0 / 128, abs(unit.scale[side])));
#else
        peak = max(peak, abs(unit.scale[side]));
#endif
    }
    const f16vec2 scale = f16vec2(unit.scale[side] * factor), offset = f16vec2(unit.offset[side] * factor);
    const uvec2 codes = eighth % 2 == 0 ? unit.codes[side].xy : unit.codes[side].zw;
    return uvec4(dequantise_f16x2(codes.x, scale, offset), dequantise_f16x2(codes.x >> 8, scale, offset),
                 dequantise_f16x2(codes.y, scale, offset), dequantise_f16x2(codes.y >> 8, scale, offset));
}

#endif

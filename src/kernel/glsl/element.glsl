// Loads and stores of any ELEMENT_ type. Pass constants for `type` and `width`, so that the branches fold.
// An access of `width` (1, 2 or 4) elements needs an address that is a multiple of its whole size.
#ifndef SCORIA_OPS_ELEMENT_GLSL
#define SCORIA_OPS_ELEMENT_GLSL

#include "kernel/element.h"

uint element_bytes(uint type) {
    return type == ELEMENT_F32 || type == ELEMENT_I32 ? 4 : type == ELEMENT_I8 ? 1 : 2;
}

// Shifts right by 1 to 31 bits, rounding to nearest even.
uint shift_to_nearest_even(uint value, uint bits) {
    return (value + (1u << (bits - 1)) - 1u + ((value >> bits) & 1u)) >> bits;
}

// This rounds for itself: packHalf2x16 leaves the rounding, and whether subnormals survive, to the driver, and lavapipe's
// roundEven misses ties on vectors wider than the CPU's.
uint convert_to_f16(float value) {
    const uint bits = floatBitsToUint(value), magnitude = bits & 0x7fffffffu;
    const uint normal = min(shift_to_nearest_even(magnitude - (112u << 23), 13), 0x7c00u);
    // The last place of a float from 0.5 up is that of a subnormal f16.
    precise const float shifted = uintBitsToFloat(magnitude) + 0.5;
    const uint subnormal = floatBitsToUint(shifted) - floatBitsToUint(0.5);
    const uint rounded = magnitude < (113u << 23) ? subnormal : normal;
    return ((bits >> 16) & 0x8000u) | (magnitude > 0x7f800000u ? 0x7e00u : rounded);
}

uint convert_to_bf16(float value) {
    const uint bits = floatBitsToUint(value);
    const bool is_nan = (bits & 0x7fffffffu) > 0x7f800000u;
    return is_nan ? (bits >> 16) | 0x40u : shift_to_nearest_even(bits, 16);
}

float decode_element(uint type, uint bits) {
    switch (type) {
    case ELEMENT_F16: return unpackHalf2x16(bits).x;
    case ELEMENT_BF16: return uintBitsToFloat(bits << 16);
    case ELEMENT_I32: return float(int(bits));
    default: return uintBitsToFloat(bits);
    }
}

uint encode_element(uint type, float value) {
    switch (type) {
    case ELEMENT_F16: return convert_to_f16(value);
    case ELEMENT_BF16: return convert_to_bf16(value);
    case ELEMENT_I32: return uint(int(value));
    default: return floatBitsToUint(value);
    }
}

// Returns each element's bits in a word of its own. Words past `width` are zero.
uvec4 load_element_bits(uint type, uint width, u64 address) {
    const uint size = element_bytes(type);
    uvec4 words = uvec4(0);
    switch (size * width) {
    case 1: words.x = load_u8(address); break;
    case 2: words.x = load_u16(address); break;
    case 4: words.x = load_u32(address); break;
    case 8: words.xy = load_u32x2(address); break;
    default: words = load_u32x4(address);
    }
    if (size == 4 || width == 1) {
        return words;
    }
    return size == 2 ? (words.xxyy >> uvec4(0, 16, 0, 16)) & 0xffffu
                     : (words.xxxx >> uvec4(0, 8, 16, 24)) & 0xffu;
}

void store_element_bits(uint type, uint width, u64 address, uvec4 bits) {
    const uint size = element_bytes(type);
    if (width > 1 && size == 2) {
        bits.xy = bits.xz | (bits.yw << 16);
    } else if (width > 1 && size == 1) {
        bits.x |= (bits.y << 8) | (bits.z << 16) | (bits.w << 24);
    }
    switch (size * width) {
    case 1: store_u8(address, bits.x); break;
    case 2: store_u16(address, bits.x); break;
    case 4: store_u32(address, bits.x); break;
    case 8: store_u32x2(address, bits.xy); break;
    default: store_u32x4(address, bits);
    }
}

vec4 load_elements(uint type, uint width, u64 address) {
    const uvec4 bits = load_element_bits(type, width, address);
    vec4 values;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        values[i] = decode_element(type, bits[i]);
    }
    return values;
}

void store_elements(uint type, uint width, u64 address, vec4 values) {
    uvec4 bits;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        bits[i] = encode_element(type, values[i]);
    }
    store_element_bits(type, width, address, bits);
}

float load_element(uint type, u64 address) {
    return decode_element(type, load_element_bits(type, 1, address).x);
}

void store_element(uint type, u64 address, float value) {
    store_element_bits(type, 1, address, uvec4(encode_element(type, value)));
}

// Between equal types the bits stay as they are.
uvec4 convert_element_bits(uint from, uint to, uvec4 bits) {
    if (from != to) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            bits[i] = encode_element(to, decode_element(from, bits[i]));
        }
    }
    return bits;
}

#endif

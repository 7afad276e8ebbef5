// An exponent byte, then E2M1 floats laid out as the nibbles of q4_0.
#define BLOCK_UNITS 1
#define BLOCK_BYTES 17

#include "kernel/formats/fp4.glsl"

#define Raw Loose16

Raw load_raw(u64 block, uint unit) {
    return load_loose16(block);
}

Unit decode_raw(Raw raw, uint unit) {
    const uint exponent = head_of(raw) & 0xffu;
    const uint scale = exponent < 2 ? 0x00200000u << exponent : (exponent - 1) << 23; // 2^(exponent - 128)
    return Unit(decode_fp4(tighten_after(raw, 1)), vec2(uintBitsToFloat(scale)), vec2(0));
}

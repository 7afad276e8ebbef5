// Decodes the E2M1 floats of 16 bytes: the low nibbles as one run, and the high ones as the other. Values are doubled,
// as in ggml's table.

#ifdef ACCEPTS_FLOAT_CODES
// With its exponent in the lowest two bits of an f16's, an E2M1 float is that f16 times 2^14, subnormals included.
#define FLOAT_CODE_UNIT 32768

uvec4[2] decode_fp4(uvec4 bytes) {
    const uint SIGNS = 0x80808080u, MAGNITUDES = 0x0e0e0e0eu;
    return uvec4[](((bytes << 4) & SIGNS) | ((bytes << 1) & MAGNITUDES), (bytes & SIGNS) | ((bytes >> 3) & MAGNITUDES));
}
#else
#define CODE_ZERO 12 // leaves three bits of every code clear, which then cost nothing
#define NIBBLE_TABLE kvalues_fp4
#include "kernel/formats/nibble_table.glsl"

#define decode_fp4 look_up_nibbles
#endif

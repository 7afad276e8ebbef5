// Chunks in scratch, and how f32 values are converted to f16 for the matrix units.
#include "ops/delta/chunk.h"
#include "kernel/glsl/quirks.glsl"

// Loops must unroll for tiles to stay in registers. On a driver that is too slow for that, they step by a value that no
// compiler knows to be 1.
const bool STAYS_ROLLED = (QUIRKS & QUIRK_SLOW_UNROLLING) != 0;
#define EACH(index, count) [[unroll]] for (uint index = 0; index < (count); index += STAYS_ROLLED ? min(args.tokens, 1) : 1)

u64 chunk_address(uint chunk) {
    const uint chunks = divide_up(args.tokens, CHUNK_TOKENS);
    return args.chunks + ((SEQUENCE * args.heads + HEAD) * chunks + chunk) * CHUNK_BYTES(HEAD_SIZE);
}

float largest_of(vec4 values) {
    values = abs(values);
    return max(max(values.x, values.y), max(values.z, values.w));
}

// The power of two in whose units `magnitude` is just under MOST_UNITS, near the top of f16's range. It is at least
// 2^-102, so that f16's last place, 2^-24 units, also covers what has underflowed in f32.
const float MOST_UNITS = 32768;
float unit_for(float magnitude) {
    return uintBitsToFloat((max(floatBitsToUint(magnitude) >> 23, 39) - 14) << 23);
}

float inverse_of_unit(float unit) {
    return uintBitsToFloat((254u << 23) - floatBitsToUint(unit));
}

// The 11 leading bits, which f16 holds exactly.
#define HIGH_PART(value) uintBitsToFloat(floatBitsToUint(value) & 0xffffe000u)

void split_vec4(vec4 values, out uvec2 high, out uvec2 low) {
    const vec4 leading = HIGH_PART(values);
    const vec4 rest = values - leading;
    high = uvec2(packHalf2x16(leading.xy), packHalf2x16(leading.zw));
    low = uvec2(packHalf2x16(rest.xy), packHalf2x16(rest.zw));
}

// Cosine and sine of any f32 angle. Vulkan promises only 2^-11 for its own, and only within [-pi, pi].
#ifndef SCORIA_OPS_TRIGONOMETRY_GLSL
#define SCORIA_OPS_TRIGONOMETRY_GLSL

// frac(angle / 2 pi) in units of 2^-32, for an angle of at least 0.5. With angle = m * 2^e, the first e bits
// of 1 / 2 pi give whole turns, so only the 64 that follow them are multiplied by m.
uint fraction_of_turn(float angle) {
    const u64 BITS_0 = 0x28be60db9391054aul, BITS_1 = 0x7f09d5f47d4d3770ul, BITS_2 = 0x36d8a5664f10e410ul;
    const uint bits = floatBitsToUint(angle);
    const uint start = (bits >> 23) - 150 + 64, shift = start % 64;
    const u64 high = start < 64 ? 0ul : start < 128 ? BITS_0 : BITS_1;
    const u64 low = start < 64 ? BITS_0 : start < 128 ? BITS_1 : BITS_2;
    const u64 window = (high << shift) | ((low >> 1) >> (63 - shift));
    return uint((window * ((bits & 0x7fffffu) | 0x800000u)) >> 32);
}

vec2 cosine_and_sine(float angle) {
    float x = abs(angle);
    uint quadrant = 0;
    if (floatBitsToUint(x) >= 0x7f800000u) {
        return vec2(uintBitsToFloat(0x7fc00000u));
    }
    if (x > 0.75) {
        const uint turn = fraction_of_turn(x);
        quadrant = (turn + (1u << 29)) >> 30;
        x = float(int(turn - (quadrant << 30))) * (6.283185307179586 / 4294967296.0);
    }
    // Taylor series, good to 3e-8 within an eighth of a turn.
    const float s = x * x;
    vec2 point = vec2(1 + s * (-1.0 / 2 + s * (1.0 / 24 + s * (-1.0 / 720 + s * (1.0 / 40320)))),
                      x + x * s * (-1.0 / 6 + s * (1.0 / 120 + s * (-1.0 / 5040 + s * (1.0 / 362880)))));
    point = (quadrant & 1) != 0 ? vec2(-point.y, point.x) : point;
    point = (quadrant & 2) != 0 ? -point : point;
    return vec2(point.x, angle < 0 ? -point.y : point.y);
}

#endif

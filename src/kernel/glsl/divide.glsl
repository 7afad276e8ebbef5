// a / b rounded to nearest, which Vulkan's division may miss by 2.5 units in the last place. The integer
// remainder of the mantissas corrects it. Near the ends of the range the driver's quotient stands.
float divide_exactly(float a, float b) {
    const uvec2 bits = floatBitsToUint(vec2(a, b)), exponents = (bits >> 23) & 0xffu;
    uvec2 mantissas = (bits & 0x7fffffu) | 0x800000u;
    const uint doubled = mantissas.x < mantissas.y ? 1 : 0;
    const int exponent = int(exponents.x - exponents.y - doubled) + 127;
    mantissas.x <<= doubled;

    const int by = int(mantissas.y);
    const float inverse = 1 / float(by);
    int whole = int(float(mantissas.x) * inverse * 8388608.0);
    int rest = int(mantissas.x << 23) - whole * by; // both terms wrap, but their difference is small
    const int steps = int(roundEven(float(rest) * inverse));
    rest -= steps * by;
    whole += steps + int(2 * rest > by) - int(2 * rest < -by);

    const uint sign_bit = (bits.x ^ bits.y) & 0x80000000u;
    const bool is_normal = all(lessThan(uvec3(exponents, exponent) - 1, uvec3(254)));
    const uint magnitude = is_normal ? uint((exponent - 1) << 23) + whole : floatBitsToUint(a / b) & 0x7fffffffu;
    return uintBitsToFloat(sign_bit | magnitude);
}

// Division by a `divisor` of kernel/walk.h.
#ifndef SCORIA_KERNEL_DIVISOR_GLSL
#define SCORIA_KERNEL_DIVISOR_GLSL

uint quotient(uint value, divisor by) {
    uint high, low;
    umulExtended(value, by.multiplier, high, low);
    return (high + value) >> (findMSB(by.value - 1) + 1);
}

uint remainder(uint value, divisor by) {
    return value - quotient(value, by) * by.value;
}

#endif

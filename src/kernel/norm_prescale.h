// A fused RMS norm has one pass over its values, so it scales them by a power of two before it squares them.
// That changes no bit of the result, and the sum then holds for values up to 2^76, where ggml's CPU stops at
// 2^64. Summing again only after an overflow is slower: a decode kernel is too short for the branch.
#ifndef SCORIA_OPS_NORM_PRESCALE_H
#define SCORIA_OPS_NORM_PRESCALE_H

#ifdef VULKAN
const float NORM_PRESCALE = exp2(-24.0);

// 1 / sqrt(mean of the squares + epsilon), from the mean of the prescaled values' squares.
float inverse_rms(float prescaled_mean, float epsilon) {
    precise float mean = prescaled_mean + epsilon * (NORM_PRESCALE * NORM_PRESCALE);
    precise float inverse = inversesqrt(mean) * NORM_PRESCALE;
    return inverse;
}
#else
#include <stdbool.h>

// Squares below 2^-78 are lost, which only a larger epsilon hides. A norm with a smaller one is not fused.
static inline bool norm_can_prescale(float epsilon) {
    return epsilon >= 0x1p-50F;
}
#endif

#endif

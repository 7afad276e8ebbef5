// YaRN blends scaled and unscaled angles over a range of pairs. ggml exports a function for that range, but
// with other arguments from one release to the next.
#pragma once

#include <math.h>
#include <stdint.h>

#define FULL_TURN 6.28318530717958647692F

// The pair that makes so many turns over the trained context.
static inline float yarn_pair_with_turns(int32_t dimensions, int32_t context, float base, float turns) {
    return (float)dimensions * logf((float)context / (turns * FULL_TURN)) / (2 * logf(base));
}

// From the pair that makes `beta_fast` turns to the one that makes `beta_slow`, widened to whole pairs.
static inline void yarn_ramp(int32_t dimensions, int32_t context, float base, float beta_fast,
                             float beta_slow, float ramp[2]) {
    ramp[0] = fmaxf(0, floorf(yarn_pair_with_turns(dimensions, context, base, beta_fast)));
    ramp[1] = fminf((float)dimensions - 1, ceilf(yarn_pair_with_turns(dimensions, context, base, beta_slow)));
}

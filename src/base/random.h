// Seeded random numbers. The state is any 64-bit value.
#pragma once

#include "base/support.h"

static inline uint64_t random_next(uint64_t *state) {
    return hash_mix(hash_mix(hash_mix(0, ++*state), 1), 2);
}

// From `least` to `most`, both included.
static inline int64_t random_integer(uint64_t *state, int64_t least, int64_t most) {
    return least + (int64_t)(random_next(state) % (uint64_t)(most - least + 1));
}

static inline bool random_flag(uint64_t *state) {
    return random_integer(state, 0, 1) == 1;
}

static inline float random_float(uint64_t *state, float least, float most) {
    return least + (most - least) * ((float)(random_next(state) >> 40) / (float)(1 << 24));
}

#define RANDOM_ITEM(state, array) ((array)[random_integer(state, 0, (int64_t)COUNT_OF(array) - 1)])

#version 460
// Reads a buffer that is larger than the device's caches, which leaves nothing else in them.
#include "select/evict.h"
#define ARGUMENTS evict_arguments
#define LOADS_WHAT_IT_STORES
#include "kernel/glsl/kernel.glsl"

void main() {
    const u64 first = args.filler + 16 * (u64(GROUP.x) * (EVICT_THREAD_LOADS * THREADS) + THREAD);
    uvec4 bits = uvec4(0);
    [[unroll]] for (uint i = 0; i < EVICT_THREAD_LOADS; i++) {
        bits ^= load_u32x4(first + 16 * i * THREADS);
    }
    // Only the loads matter. A store that is all but never made keeps the compiler from dropping them.
    if (bits == uvec4(1, 2, 3, 4)) {
        store_u32(first, 0);
    }
}

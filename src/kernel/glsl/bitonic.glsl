// A bitonic sort over the workgroup, with one entry to a thread. kernel/bitonic.h limits the threads.
#include "kernel/glsl/sort_entry.glsl"

// Exchanges alternate between the two halves, so each needs one barrier.
shared uvec2 exchanged[2][THREADS];

// Returns the entry whose rank is THREAD.
uvec2 sort_across_threads(uvec2 entry) {
    uint side = 0;
    [[unroll]] for (uint size = 2; size <= THREADS; size *= 2) {
        [[unroll]] for (uint apart = size / 2; apart > 0; apart /= 2) {
            uvec2 other;
            if (apart < SUBGROUP_SIZE) {
                other = subgroupShuffleXor(entry, apart);
            } else {
                exchanged[side][THREAD] = entry;
                barrier();
                other = exchanged[side][THREAD ^ apart];
                side ^= 1;
            }
            const bool keeps_first = ((THREAD & apart) == 0) == ((THREAD & size) == 0);
            entry = comes_before(other, entry) == keeps_first ? other : entry;
        }
    }
    return entry;
}

// The limit of kernel/glsl/bitonic.glsl, for lowerings.
#pragma once

// One workgroup sorts at most this many entries, which takes half of the 16 KiB of shared memory that every
// device has.
#define BITONIC_MOST_THREADS 512

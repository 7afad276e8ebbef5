#version 460
// Fills `ids` with scattered experts, as a stand-in for a router when kernels are timed.
#include "ops/matmul/routing.h"
#define ARGUMENTS routing_arguments
#include "kernel/glsl/kernel.glsl"

void main() {
    const uint pair = GROUP.x * THREADS + THREAD;
    uint hash = (pair + 1) * 0x9e3779b9u;
    hash = (hash ^ (hash >> 15)) * 0x2c1b3c6du;
    if (pair < args.used * args.tokens) {
        store_u32(args.ids + u64(pair) * 4, (hash ^ (hash >> 13)) % args.experts);
    }
}

#version 460
// A thread takes one channel of one block: the mean of its values, weighted by the soft max of its scores.
#include "ops/soft_max/pool.h"
#define ARGUMENTS pool_arguments
#include "kernel/glsl/kernel.glsl"

layout(constant_id = 0) const uint PARTS = 1;
layout(constant_id = 1) const uint STEP = 8; // entries of each part that are loaded together

void main() {
    const uint channel = GROUP.x * THREADS + THREAD;
    if (channel >= args.channels) {
        return;
    }
    float top = -3.4028234e38, total = 0, sum = 0; // a finite top lets all the scores of a step be -inf
    for (uint first = 0; first < args.entries; first += STEP) {
        float values[PARTS * STEP], scores[PARTS * STEP], new_top = top;
        [[unroll]] for (uint i = 0; i < PARTS * STEP; i++) {
            const uvec4 index = uvec4(first + i % STEP, channel, GROUP.y, 0);
            values[i] = load_f32(address_of(args.values[i / STEP], index));
            scores[i] = load_f32(address_of(args.scores[i / STEP], index));
            new_top = max(new_top, scores[i]);
        }
        const float rescale = exp(top - new_top);
        top = new_top;
        total *= rescale;
        sum *= rescale;
        [[unroll]] for (uint i = 0; i < PARTS * STEP; i++) {
            const float weight = exp(scores[i] - top);
            total += weight;
            sum += weight * values[i];
        }
    }
    store_f32(args.result + (u64(GROUP.y) * args.channels + channel) * 4, sum / total);
}

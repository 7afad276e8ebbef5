#version 460
// A thread takes one channel of one block: the mean of its values, weighted by an online softmax of its scores.
#include "ops/compressor/compressor.h"
#define ARGUMENTS compressor_arguments
#include "kernel/glsl/kernel.glsl"

layout(constant_id = COMPRESSOR_PARTS_CONSTANT) const uint PARTS = 1;
layout(constant_id = COMPRESSOR_STEP_CONSTANT) const uint STEP = 8; // entries of each part that are loaded together

void main() {
    const uint channel = GROUP.x * THREADS + THREAD;
    if (channel >= args.channels) {
        return;
    }
    float running_max = -3.4028234e38, total = 0, sum = 0; // a finite start lets all the scores of a step be -inf
    for (uint first = 0; first < args.entries; first += STEP) {
        float values[PARTS * STEP], scores[PARTS * STEP], new_max = running_max;
        [[unroll]] for (uint i = 0; i < PARTS * STEP; i++) {
            const uvec4 index = uvec4(first + i % STEP, channel, GROUP.y, 0);
            values[i] = load_f32(address_of(args.values[i / STEP], index));
            scores[i] = load_f32(address_of(args.scores[i / STEP], index));
            new_max = max(new_max, scores[i]);
        }
        const float rescale = exp(running_max - new_max);
        running_max = new_max;
        total *= rescale;
        sum *= rescale;
        [[unroll]] for (uint i = 0; i < PARTS * STEP; i++) {
            const float weight = exp(scores[i] - running_max);
            total += weight;
            sum += weight * values[i];
        }
    }
    store_f32(args.result + (u64(GROUP.y) * args.channels + channel) * 4, sum / total);
}

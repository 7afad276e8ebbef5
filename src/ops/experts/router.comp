#version 460
// Scores a token's experts, ranks them and weights the best. A workgroup has one token, a thread one expert.
#include "ops/experts/experts.h"
#define ARGUMENTS router_arguments
#include "ops/kernel.glsl"
#include "ops/activation.glsl"
#include "ops/sort/bitonic.glsl"

const uint ROW_THREADS = THREADS;
#include "ops/reduce.glsl"

layout(constant_id = 0) const bool SOFT_MAX = false;
layout(constant_id = 1) const uint FUNCTION = ACTIVATION_IDENTITY; // scores the experts without SOFT_MAX
layout(constant_id = 2) const bool NORMALISES = false;

shared float scores[THREADS];

float score_of(float logit) {
    if (!SOFT_MAX) {
        return activate(FUNCTION, logit, vec4(0));
    }
    const float term = exp(logit - row_max(0, logit));
    return term / row_sum(1, term);
}

void main() {
    const uint token = GROUP.x;
    const bool is_expert = THREAD < args.experts;
    const float logit = is_expert ? load_f32(address_of(args.logits, uvec4(THREAD, token, 0, 0))) : -INFINITY;
    const float bias = is_expert && args.biases != 0 ? load_f32(args.biases + THREAD * 4) : 0;
    const float score = score_of(logit);
    scores[THREAD] = score;
    barrier();

    const uint id = sort_across_threads(is_expert ? make_entry(THREAD, score + bias, true) : LAST_ENTRY).x;
    if (is_expert) {
        store_u32(args.ids + (u64(token) * args.experts + THREAD) * 4, id);
    }
    float weight = THREAD < args.used ? scores[id] : 0;
    if (NORMALISES) {
        weight /= max(min(row_sum(2, weight), args.greatest_sum), args.least_sum);
    }
    if (THREAD < args.used) {
        store_f32(args.weights + (u64(token) * args.used + THREAD) * 4, weight * args.scale);
    }
}

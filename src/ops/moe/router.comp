#version 460
// Scores a token's experts, ranks them and weights the best. A workgroup has one token, a thread one expert.
#include "ops/moe/moe.h"
#define ARGUMENTS router_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/activation.glsl"
#include "kernel/glsl/bitonic.glsl"

const uint ROW_THREADS = THREADS;
#include "kernel/glsl/reduce.glsl"

layout(constant_id = ROUTER_SOFT_MAX_CONSTANT) const bool SOFT_MAX = false;
layout(constant_id = ROUTER_FUNCTION_CONSTANT) const uint FUNCTION = ACTIVATION_IDENTITY; // scores the experts without SOFT_MAX
layout(constant_id = ROUTER_NORMALISES_CONSTANT) const bool NORMALISES = false;
layout(constant_id = ROUTER_RANKS_LOGITS_CONSTANT) const bool RANKS_LOGITS = false;
layout(constant_id = ROUTER_TAKES_ROOT_CONSTANT) const bool TAKES_ROOT = false; // of the score
layout(constant_id = ROUTER_IDS_ARE_GIVEN_CONSTANT) const bool IDS_ARE_GIVEN = false;
layout(constant_id = ROUTER_SOFT_MAX_WEIGHTS_CONSTANT) const bool SOFT_MAX_WEIGHTS = false; // never with SOFT_MAX

shared float scores[THREADS];

float soft_max(float value) {
    const float term = exp(value - row_max(0, value));
    return term / row_sum(1, term);
}

float score_of(float logit) {
    return SOFT_MAX ? soft_max(logit) : activate(FUNCTION, logit, vec4(0));
}

// Returns the expert whose rank is THREAD.
uint rank_experts(float value) {
    const bool is_expert = THREAD < args.experts;
    const uint id = sort_across_threads(is_expert ? make_entry(THREAD, value, true) : LAST_ENTRY).x;
    if (is_expert) {
        store_u32(args.ids + (u64(GROUP.x) * args.experts + THREAD) * 4, id);
    }
    return id;
}

void main() {
    const uint token = GROUP.x;
    const bool is_expert = THREAD < args.experts;
    const float logit = is_expert ? load_f32(address_of(args.logits, uvec4(THREAD, token, 0, 0))) : -INFINITY;
    const float bias = is_expert && args.biases != 0 ? load_f32(args.biases + THREAD * 4) : 0;
    const u64 slot_offset = (u64(token) * args.used + min(THREAD, args.used - 1)) * 4;
    const uint given_id = IDS_ARE_GIVEN ? load_u32(args.ids + slot_offset) : 0;
    const float score = TAKES_ROOT ? activate(ACTIVATION_SQRT, score_of(logit), vec4(0)) : score_of(logit);
    scores[THREAD] = score;
    barrier();

    const uint id = IDS_ARE_GIVEN ? given_id : rank_experts(RANKS_LOGITS ? logit : score + bias);
    float weight = THREAD >= args.used ? 0 : id < args.experts ? scores[id] : NOT_A_NUMBER;
    if (IDS_ARE_GIVEN && THREAD < args.used) {
        store_f32(args.gathered + slot_offset, weight);
    }
    if (SOFT_MAX_WEIGHTS) {
        weight = soft_max(THREAD < args.used ? weight : -INFINITY);
    }
    if (NORMALISES) {
        weight /= max(min(row_sum(2, weight), args.greatest_sum), args.least_sum);
    }
    if (THREAD < args.used) {
        store_f32(args.weights + slot_offset, weight * args.scale);
    }
}

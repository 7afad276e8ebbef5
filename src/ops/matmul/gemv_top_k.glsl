// Finds the expert of one rank among a token's scores, just as ARGSORT and the fused router rank them.
#include "kernel/glsl/sort_entry.glsl"

layout(constant_id = GEMV_SCORES_CONSTANT) const uint LANE_SCORES = 0;
layout(constant_id = GEMV_BIASED_CONSTANT) const bool BIASED = false;

shared uint picked_expert;
uint keys[LANE_SCORES > 0 ? LANE_SCORES : 1]; // the best expert has the least

// Keys below `floor` wrap round to the end.
uint least_key_from(uint floor) {
    uint distance = ~0u;
    [[unroll]] for (uint i = 0; i < LANE_SCORES; i++) {
        distance = min(distance, keys[i] - floor);
    }
    return floor + subgroupMin(distance);
}

uint count_keys(uint key) {
    uint count = 0;
    [[unroll]] for (uint i = 0; i < LANE_SCORES; i++) {
        count += uint(keys[i] == key);
    }
    return subgroupAdd(count);
}

uint first_expert_with(uint key, uint floor) {
    uint distance = ~0u;
    [[unroll]] for (uint i = 0; i < LANE_SCORES; i++) {
        distance = keys[i] == key ? min(distance, i * SUBGROUP_SIZE + LANE - floor) : distance;
    }
    return floor + subgroupMin(distance);
}

// One subgroup calls it, and the workgroup passes a barrier before it reads picked_expert.
void pick_expert(u64 scores, u64 biases, uint experts, uint rank) {
    [[unroll]] for (uint i = 0; i < LANE_SCORES; i++) {
        const uint expert = i * SUBGROUP_SIZE + LANE, offset = min(expert, experts - 1) * 4;
        precise float score = load_f32(scores + offset);
        score = BIASED ? score + load_f32(biases + offset) : score;
        keys[i] = expert < experts ? make_entry(expert, score, true).y : LAST_ENTRY.y;
    }
    // Passes over the better keys, and then over the earlier experts that tie with the one of this rank.
    uint key = least_key_from(0);
    for (uint count = count_keys(key); count <= rank; count = count_keys(key)) {
        rank -= count;
        key = least_key_from(key + 1);
    }
    uint expert = ~0u;
    [[dont_unroll]] for (uint tie = 0; tie <= rank; tie++) {
        expert = first_expert_with(key, expert + 1);
    }
    if (LANE == 0) {
        picked_expert = expert;
    }
}

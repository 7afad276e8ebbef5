// Finds the expert of one rank among a token's logits, just as ARGSORT and the fused router rank them.
#include "kernel/glsl/sort_entry.glsl"

layout(constant_id = GEMV_LOGITS_CONSTANT) const uint PICKED_LOGITS = 0; // for each lane

shared uint picked_expert;

// Takes the best that is left, again and again.
uint pick_in_subgroup(u64 logits, uint experts, uint rank) {
    uvec2 entries[PICKED_LOGITS > 0 ? PICKED_LOGITS : 1];
    [[unroll]] for (uint i = 0; i < PICKED_LOGITS; i++) {
        const uint expert = i * SUBGROUP_SIZE + LANE;
        const float logit = load_f32(logits + min(expert, experts - 1) * 4);
        entries[i] = expert < experts ? make_entry(expert, logit, true) : LAST_ENTRY;
    }
    uint picked;
    for (uint taken = 0; taken <= rank; taken++) {
        uint key = LAST_ENTRY.y;
        [[unroll]] for (uint i = 0; i < PICKED_LOGITS; i++) {
            key = min(key, entries[i].y);
        }
        key = subgroupMin(key);
        picked = LAST_ENTRY.x;
        [[unroll]] for (uint i = 0; i < PICKED_LOGITS; i++) {
            picked = min(picked, entries[i].y == key ? entries[i].x : LAST_ENTRY.x);
        }
        picked = subgroupMin(picked);
        [[unroll]] for (uint i = 0; i < PICKED_LOGITS; i++) {
            entries[i] = entries[i].x == picked ? LAST_ENTRY : entries[i];
        }
    }
    return picked;
}

// The whole workgroup calls it.
uint pick_expert(u64 logits, uint experts, uint rank) {
    if (SUBGROUP == 0) {
        const uint picked = pick_in_subgroup(logits, experts, rank);
        if (LANE == 0) {
            picked_expert = picked;
        }
    }
    barrier();
    return picked_expert;
}

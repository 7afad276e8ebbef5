// A kernel that reduces many terms to each element includes this, and walk_teams lays out its grid. TEAM
// neighbouring lanes share an element, and each takes every TEAMth term from TEAM_LANE on.
#include "kernel/glsl/walk.glsl"

layout(constant_id = TEAM_CONSTANT) const uint TEAM = 1;

#define TEAM_LANE (LANE % TEAM)
// Four turns are unrolled, so that their loads are in flight together. So `term` may be past `count`.
#define FOR_TERMS(term, count) \
    for (uint first = TEAM_LANE; first < (count); first += 4 * TEAM) \
        [[unroll]] for (uint turn = 0, term = first; turn < 4; turn++, term += TEAM)
#define ACROSS_TEAM(value, combined) \
    [[unroll]] for (uint distance = 1; distance < TEAM; distance *= 2) { \
        const float other = subgroupShuffleXor(value, distance); \
        value = combined; \
    }

// Returns false, for a whole team, if it has no element.
bool team_index(out uvec4 index) {
    const bool has_element = walk_index(1, index);
    index.x /= TEAM;
    return has_element;
}

float team_sum(float value) {
    ACROSS_TEAM(value, value + other)
    return value;
}

float team_max(float value) {
    ACROSS_TEAM(value, max(value, other))
    return value;
}

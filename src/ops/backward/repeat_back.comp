#version 460
// The sum of all the places of the source to which REPEAT would copy an element.
#include "ops/backward/backward.h"
#define ARGUMENTS repeat_back_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/teams.glsl"

void main() {
    uvec4 index;
    if (!team_index(index)) {
        return;
    }
    const uint count = args.repeats[0].value * args.repeats[1].value * args.repeats[2].value * args.repeats[3].value;
    float sum = 0;
    for (uint term = TEAM_LANE; term < count; term += TEAM) {
        uvec4 place = index;
        uint rest = term;
        FOR(dim, 4) {
            place[dim] += remainder(rest, args.repeats[dim]) * args.period[dim];
            rest = quotient(rest, args.repeats[dim]);
        }
        sum += load_f32(address_of(args.source, place));
    }
    sum = team_sum(sum);
    if (TEAM_LANE == 0) {
        store_f32(address_of(args.result, index), sum);
    }
}

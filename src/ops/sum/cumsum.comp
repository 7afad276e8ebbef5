#version 460
// Running sums. A workgroup takes a segment of a row, a vec4 for each thread, and starts from the totals of the
// earlier segments, which a first pass wrote.
//
// A sampler searches the sums, so with terms of at least 0 they may never fall, and a 0 may not raise them. A
// tree of additions promises neither. Here vec4s, lanes, subgroups and segments are each added up in order, so
// every part starts from the very bits with which the one before it ended.
#include "ops/sum/sum.h"
#define ARGUMENTS cumsum_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/rows.glsl"

layout(constant_id = CUMSUM_PASS_CONSTANT) const uint PASS = CUMSUM_WHOLE_ROWS;

shared float subgroup_totals[SUBGROUPS];
shared float segment_start;

// `start` plus the values of the first `count` lanes, in order.
float add_lanes(float start, float value, uint count) {
    precise float sum = start;
    [[unroll]] for (uint lane = 0; lane < SUBGROUP_SIZE; lane++) {
        const float term = subgroupShuffle(value, lane);
        sum += lane < count ? term : 0;
    }
    return sum;
}

float add_earlier_segments(u64 totals) {
    float sum = 0;
    for (uint first = 0; first < GROUP.x; first += SUBGROUP_SIZE) {
        sum = add_lanes(sum, load_f32(totals + min(first + LANE, GROUP.x) * 4), GROUP.x - first);
    }
    return sum;
}

void main() {
    const uvec4 row = index_in_row(GROUP.y, 0);
    const uint column = (GROUP.x * THREADS + THREAD) * 4;
    const u64 totals = args.totals + u64(GROUP.y) * divide_up(args.shape.columns, THREADS * 4) * 4;
    precise vec4 sums = load_vec4(ELEMENT_F32, args.source, row, column, 0);
    [[unroll]] for (uint i = 1; i < 4; i++) {
        sums[i] += sums[i - 1];
    }
    sums += add_lanes(0, sums.w, LANE);
    if (LANE == SUBGROUP_SIZE - 1) {
        subgroup_totals[SUBGROUP] = sums.w;
    }
    if (PASS == CUMSUM_SEGMENTS && SUBGROUP == 0) {
        const float start = add_earlier_segments(totals);
        if (LANE == 0) {
            segment_start = start;
        }
    }
    barrier();
    precise float earlier = 0;
    for (uint subgroup = 0; subgroup < SUBGROUP; subgroup++) {
        earlier += subgroup_totals[subgroup];
    }
    sums += earlier;
    if (PASS == CUMSUM_SEGMENTS) {
        sums += segment_start;
    }
    if (PASS != CUMSUM_TOTALS) {
        store_vec4(args.result, row, column, sums);
    } else if (THREAD == THREADS - 1) {
        store_f32(totals + GROUP.x * 4, sums.w);
    }
}

#version 460
// One workgroup for each expert, and one for the ids that name none. A thread takes a stretch of tokens.
#include "ops/matmul/routing.h"
#define ARGUMENTS routing_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/index_report.glsl"

layout(constant_id = ROUTING_USED_CONSTANT) const uint USED = 1; // a constant, so that a token's loads go together

shared uvec2 subgroup_counts[SUBGROUPS];

uint id_of(uint slot, uint token) {
    return load_u32(args.ids + slot * args.id_stride[0] + token * args.id_stride[1]);
}

uint expert_of(uint slot, uint token) {
    return min(id_of(slot, token), args.experts);
}

void main() {
    const uint expert = GROUP.x, stretch = divide_up(args.tokens, THREADS);
    const uint begin = min(THREAD * stretch, args.tokens), end = min(begin + stretch, args.tokens);
    uvec2 counts = uvec2(0); // pairs of earlier experts, and of this one
    for (uint token = begin; token < end; token++) {
        [[unroll]] for (uint slot = 0; slot < USED; slot++) {
            const uint other = expert_of(slot, token);
            counts += uvec2(other < expert, other == expert);
        }
    }
    uint before = subgroupExclusiveAdd(counts.y);
    const uvec2 subgroup_total = subgroupAdd(counts);
    if (LANE == 0) {
        subgroup_counts[SUBGROUP] = subgroup_total;
    }
    barrier();
    uvec2 total = uvec2(0);
    for (uint i = 0; i < SUBGROUPS; i++) {
        total += subgroup_counts[i];
        before += i < SUBGROUP ? subgroup_counts[i].y : 0;
    }

    uint place = total.x + before;
    for (uint token = begin; token < end && counts.y > 0; token++) {
        uint ids[USED];
        [[unroll]] for (uint slot = 0; slot < USED; slot++) {
            ids[slot] = id_of(slot, token);
        }
        [[unroll]] for (uint slot = 0; slot < USED; slot++) {
            if (min(ids[slot], args.experts) == expert) {
                store_u32(args.pairs + u64(place++) * 4, slot + USED * token);
            }
            if (expert == args.experts && ids[slot] >= args.experts && int(ids[slot]) != -1) {
                report_index(args.index_report, ids[slot], args.experts);
            }
        }
    }

    const uint first_tile = total.x / args.tile_tokens + expert;
    const uint tile_count = (total.x + total.y) / args.tile_tokens + expert + 1 - first_tile;
    for (uint tile = THREAD; tile < tile_count; tile += THREADS) {
        const uint done = min(tile * args.tile_tokens, total.y);
        store_u32x4(args.tiles + u64(first_tile + tile) * ROUTING_TILE_BYTES,
                    uvec4(expert, total.x + done, min(args.tile_tokens, total.y - done), 0));
    }
}

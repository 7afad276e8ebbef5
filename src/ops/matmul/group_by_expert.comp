#version 460
// One workgroup for each expert, and one for the ids that name none. Neighbouring threads take neighbouring pairs.
#include "ops/matmul/routing.h"
#define ARGUMENTS routing_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/index_report.glsl"

layout(constant_id = ROUTING_USED_CONSTANT) const uint USED = 1; // a constant, so that dividing by it is cheap
const uint AT_ONCE = 8;                                          // loads in flight

shared uint earlier_pairs, own_pairs, placed_pairs;

uint ids[AT_ONCE];

// Places past the last pair repeat it.
void load_ids(uint first, uint pairs) {
    [[unroll]] for (uint i = 0; i < AT_ONCE; i++) {
        const uint pair = min(first + i * THREADS, pairs - 1);
        ids[i] = load_u32(args.ids + pair % USED * args.id_stride[0] + pair / USED * args.id_stride[1]);
    }
}

// Returns whether this thread has any of the expert's own pairs.
bool count_pairs(uint expert, uint pairs) {
    uvec2 counts = uvec2(0);
    for (uint first = THREAD; first < pairs; first += AT_ONCE * THREADS) {
        load_ids(first, pairs);
        [[unroll]] for (uint i = 0; i < AT_ONCE; i++) {
            const uint other = first + i * THREADS < pairs ? min(ids[i], args.experts) : ~0u;
            counts += uvec2(other < expert, other == expert);
        }
    }
    const uvec2 subgroup_counts = subgroupAdd(counts);
    if (LANE == 0) {
        atomicAdd(earlier_pairs, subgroup_counts.x);
        atomicAdd(own_pairs, subgroup_counts.y);
    }
    return counts.y > 0;
}

void place_pairs(uint expert, uint pairs) {
    for (uint first = THREAD; first < pairs; first += AT_ONCE * THREADS) {
        load_ids(first, pairs);
        [[unroll]] for (uint i = 0; i < AT_ONCE; i++) {
            const uint pair = first + i * THREADS;
            if (pair < pairs && min(ids[i], args.experts) == expert) {
                store_u32(args.pairs + u64(earlier_pairs + atomicAdd(placed_pairs, 1)) * 4, pair);
                if (expert == args.experts && int(ids[i]) != -1) {
                    report_index(args.index_report, ids[i], args.experts);
                }
            }
        }
    }
}

void store_tiles(uint expert) {
    const uint first_tile = earlier_pairs / args.tile_tokens + expert;
    const uint tile_count = (earlier_pairs + own_pairs) / args.tile_tokens + expert + 1 - first_tile;
    for (uint tile = THREAD; tile < tile_count; tile += THREADS) {
        const uint done = min(tile * args.tile_tokens, own_pairs);
        store_u32x4(args.tiles + u64(first_tile + tile) * ROUTING_TILE_BYTES,
                    uvec4(expert, earlier_pairs + done, min(args.tile_tokens, own_pairs - done), 0));
    }
}

void main() {
    const uint expert = GROUP.x, pairs = USED * args.tokens;
    if (THREAD == 0) {
        earlier_pairs = own_pairs = placed_pairs = 0;
    }
    barrier();
    const bool has_own = count_pairs(expert, pairs);
    barrier();
    if (has_own) {
        place_pairs(expert, pairs);
    }
    store_tiles(expert);
}

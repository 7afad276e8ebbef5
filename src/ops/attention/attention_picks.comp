#version 460
// Lists one token's picks, in the order of the cells. Each thread takes a run of the mask's octets.

#include "ops/attention/attention.h"
#define ARGUMENTS attention_picks_arguments
#include "kernel/glsl/kernel.glsl"
#define PREFIX_TYPE uint
#include "kernel/glsl/prefix.glsl"

#include "ops/attention/mask.glsl"

u64 picks;

void store_pick(uint place, uint cell, uint mask) {
    if (place < args.room) {
        store_u16(picks + PICKS_HEADER_BYTES + place * 2, mask);
        store_u32(picks + PICKS_CELLS_OFFSET(args.room) + place * 4, cell);
    }
}

void main() {
    const uint token = GROUP.x, batch = GROUP.y;
    const u64 mask = head_address(args.mask, 0, batch % args.mask_batches) + token * args.mask.row_stride;
    const uint run = divide_up(args.octets, THREADS), first = THREAD * run, end = min(first + run, args.octets);
    picks = args.picks + (u64(batch) * args.tokens + token) * PICKS_BYTES(args.room);

    uint count = 0;
    for (uint octet = first; octet < end; octet++) {
        count += bitCount(open_bits(load_u32x4(mask + octet * 16) ^ MASKED_PAIR));
    }
    uint place = sum_before(count);
    for (uint octet = first; count != 0 && octet < end; octet++) {
        const uvec4 pairs = load_u32x4(mask + octet * 16);
        for (uint bits = open_bits(pairs ^ MASKED_PAIR); bits != 0; bits &= bits - 1) {
            const uint i = findLSB(bits);
            const uvec2 four = i < 4 ? pairs.xy : pairs.zw;
            store_pick(place++, octet * 8 + i, (i % 4 < 2 ? four.x : four.y) >> (i % 2 * 16));
        }
    }
    if (THREAD == THREADS - 1) {
        store_u32(picks, place);
        for (; place % 8 != 0; place++) {
            store_pick(place, 0, MASKED_PAIR);
        }
    }
}

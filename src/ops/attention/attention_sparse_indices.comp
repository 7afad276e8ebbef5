#version 460
// Lists one token's sparse indices, in the order of the cells. Each thread takes a run of the mask's f16x8s.

#include "ops/attention/arguments.h"
#define ARGUMENTS attention_sparse_indices_arguments
#include "kernel/glsl/kernel.glsl"
#define PREFIX_TYPE uint
#include "kernel/glsl/prefix.glsl"

#include "ops/attention/mask.glsl"

u64 indices;

void store_index(uint place, uint cell, uint mask) {
    if (place < args.room) {
        store_u16(indices + SPARSE_HEADER_BYTES + place * 2, mask);
        store_u32(indices + SPARSE_CELLS_OFFSET(args.room) + place * 4, cell);
    }
}

void main() {
    const uint token = GROUP.x, batch = GROUP.y;
    const u64 mask = head_address(args.mask, 0, batch % args.mask_batches) + token * args.mask.row_stride;
    const uint run = divide_up(args.f16x8s, THREADS), first = THREAD * run, end = min(first + run, args.f16x8s);
    indices = args.indices + (u64(batch) * args.tokens + token) * SPARSE_BYTES(args.room);

    uint count = 0;
    for (uint vec = first; vec < end; vec++) {
        count += bitCount(open_bits(load_u32x4(mask + vec * 16) ^ MASKED_PAIR));
    }
    uint place = sum_before(count);
    for (uint vec = first; count != 0 && vec < end; vec++) {
        const uvec4 pairs = load_u32x4(mask + vec * 16);
        for (uint bits = open_bits(pairs ^ MASKED_PAIR); bits != 0; bits &= bits - 1) {
            const uint i = findLSB(bits);
            const uvec2 four = i < 4 ? pairs.xy : pairs.zw;
            store_index(place++, vec * 8 + i, (i % 4 < 2 ? four.x : four.y) >> (i % 2 * 16));
        }
    }
    if (THREAD == THREADS - 1) {
        store_u32(indices, place);
        for (; place % 8 != 0; place++) {
            store_index(place, 0, MASKED_PAIR);
        }
    }
}

#version 460
// TOP_K_MASK. A workgroup marks which cells of its piece of a row are kept, and then writes each cell once.
#include "ops/indexer/indexer.h"
#define ARGUMENTS top_k_mask_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/element.glsl"

layout(constant_id = TOP_K_MASK_WIDTH_CONSTANT) const uint WIDTH = 1;
layout(constant_id = TOP_K_MASK_TYPE_CONSTANT) const uint TYPE = ELEMENT_F16;
layout(constant_id = TOP_K_MASK_HAS_SCORES_CONSTANT) const bool HAS_SCORES = false;
layout(constant_id = TOP_K_MASK_HAS_BLOCKS_CONSTANT) const bool HAS_BLOCKS = false;
layout(constant_id = TOP_K_MASK_MEMBERS_CONSTANT) const uint MEMBERS = 1; // of a block

shared uint kept[TOP_K_MASK_CELLS / 32];

uvec3 row;
uint first_cell;

// Whatever is out of range, negative numbers too, lands outside the piece or past the end of the row.
void keep(uint cell) {
    const uint place = cell - first_cell;
    if (place < TOP_K_MASK_CELLS) {
        atomicOr(kept[place / 32], 1u << (place % 32));
    }
}

void keep_index(uint index) {
    if (index >= args.candidates || (HAS_SCORES && !(load_f32(address_of(args.scores, uvec4(index, row))) > -INFINITY))) {
        return;
    }
    for (uint member = 0; member < MEMBERS; member++) {
        keep(HAS_BLOCKS ? load_u32(args.blocks + member * args.member_stride + index * args.block_stride) : index);
    }
}

void main() {
    row = uvec3(GROUP.y, GROUP.z % args.extent2, GROUP.z / args.extent2);
    first_cell = GROUP.x * TOP_K_MASK_CELLS;
    for (uint word = THREAD; word < TOP_K_MASK_CELLS / 32; word += THREADS) {
        kept[word] = 0;
    }
    barrier();
    for (uint i = THREAD; i < args.index_count; i += THREADS) {
        keep_index(load_u32(address_of(args.indices, uvec4(i, row))));
    }
    for (uint i = THREAD; i < args.extra_count; i += THREADS) {
        keep(load_u32(address_of(args.extras, uvec4(i, row))));
    }
    barrier();

    const uvec3 mask_row = row % uvec3(args.mask_extent[0], args.mask_extent[1], args.mask_extent[2]);
    const u64 mask = address_of(args.mask, uvec4(first_cell, mask_row));
    const u64 result = args.result + ((u64(GROUP.z) * args.extent1 + GROUP.y) * args.cells + first_cell) * element_bytes(TYPE);
    const uint cells = min(args.cells - first_cell, TOP_K_MASK_CELLS);
    const uvec4 dropped = uvec4(TYPE == ELEMENT_F16 ? 0xfc00u : 0xff800000u); // minus infinity
    for (uint place = THREAD * WIDTH; place < cells; place += THREADS * WIDTH) {
        const uint marks = kept[place / 32] >> (place % 32) & ((1u << WIDTH) - 1);
        uvec4 bits = dropped;
        if (marks != 0) {
            bits = mix(dropped, load_element_bits(TYPE, WIDTH, mask + place * args.mask.stride[0]),
                       notEqual(marks & uvec4(1, 2, 4, 8), uvec4(0)));
        }
        store_element_bits(TYPE, WIDTH, result + place * element_bytes(TYPE), bits);
    }
}

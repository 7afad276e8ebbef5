// GET_ROWS from a table in several parts. A row outside the table gives NaN.
#version 460
#include "ops/copy/gather.h"
#define ARGUMENTS gather_arguments
#include "kernel/glsl/kernel.glsl"

void main() {
    const uint row = load_u32(args.indices + u64(GROUP.y) * 4), column = GROUP.x * THREADS + THREAD;
    gather_part part = args.parts[0];
    uint first = 0;
    [[unroll]] for (uint i = 1; i < GATHER_MOST_PARTS; i++) {
        if (i < args.part_count && row >= part.end) {
            first = part.end;
            part = args.parts[i];
        }
    }
    const float loaded = load_f32(part.address + (min(row, part.end - 1) - first) * part.stride + u64(min(column, args.width - 1)) * 4);
    precise float scaled = loaded * part.scale + part.bias;
    if (column < args.width) {
        store_f32(args.result + (u64(GROUP.y) * args.width + column) * 4,
                  row >= part.end ? uintBitsToFloat(0x7fc00000u) : part.is_scaled != 0 ? scaled : loaded);
    }
}

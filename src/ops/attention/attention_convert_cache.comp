#version 460
// Dequantises some cells of a cache to f16, a unit for each thread.

#include "ops/attention/arguments.h"
#define ARGUMENTS attention_convert_cache_arguments
#include "kernel/glsl/kernel.glsl"
#define CODEBOOK args.codebook
#include "kernel/formats/format.glsl"
#include "kernel/glsl/element.glsl"

void main() {
    const uint units = args.width / 32, item = GROUP.x * THREADS + THREAD, batch = GROUP.y;
    const uint unit = item % units, head = item / units % args.heads, cell = item / units / args.heads;
    if (cell >= args.cells) {
        return;
    }
    uint row = args.first_cell + cell;
    if (args.cache_rows != 0) {
        row = min(load_u32(args.cache_rows + (u64(batch) * args.all_cells + row) * 4), args.last_cache_row);
    }
    const u64 source = head_address(args.cache, head, batch) + row * args.cache.row_stride;
    const u64 target = head_address(args.converted, head, batch) + cell * args.converted.row_stride;
    const Unit decoded = decode_unit(load_unit(source, unit, args.width), unit);
    [[unroll]] for (uint vec = 0; vec < 8; vec++) {
        store_elements(ELEMENT_F16, 4, target + run_of(unit, vec / 4) * 32 + vec % 4 * 8,
                       unit_vec4(decoded, vec / 4, vec % 4));
    }
}

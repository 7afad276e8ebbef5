#version 460
// A thread decodes one unit, or one chunk of a float format. A row whose index is out of range reads as NaN.
#include "kernel/get_rows.h"
#define ARGUMENTS get_rows_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/index_report.glsl"
#define CODEBOOK args.codebook
#include "kernel/formats/format.glsl"

layout(constant_id = GET_ROWS_WIDE_RESULT_CONSTANT) const bool WIDE_RESULT = true;

void store_vec4(u64 row, uint first, uvec4 bits, bool valid) {
    bits = valid ? bits : uvec4(0xffffffffu);
    if (WIDE_RESULT) {
        if (first < args.columns) {
            store_u32x4(row + u64(first) * 4, bits);
        }
        return;
    }
    [[unroll]] for (uint i = 0; i < 4; i++) {
        if (first + i < args.columns) {
            store_u32(row + u64(first + i) * 4, bits[i]);
        }
    }
}

void main() {
    const uint row = GROUP.y * (THREADS / args.row_threads) + THREAD / args.row_threads;
    const uint piece = GROUP.x * args.row_threads + THREAD % args.row_threads;
    if (row >= args.row_count) {
        return;
    }
    const uint plane = row / args.index_extent[0];
    const uvec3 place = uvec3(row % args.index_extent[0], plane % args.index_extent[1], plane / args.index_extent[1]);
    const uint index = args.indices.address == 0 ? place.x : load_u32(address_of(args.indices, uvec4(place, 0)));
    const bool valid = index < args.table_rows;
    const u64 source = address_of(args.table, uvec4(0, valid ? index : 0, place.yz));
    const u64 target = args.result + u64(row) * args.columns * 4;

#ifdef ELEMENT_BYTES
    if (!valid && args.index_report != 0) {
        report_index(args.index_report, index, args.table_rows);
    }
    const uvec4 chunk = load_chunk(source, piece, args.columns);
    [[unroll]] for (uint vec = 0; vec < WORD_ELEMENTS; vec++) {
        // Words are moved as they are: they may be integers.
        const uvec4 bits = ELEMENT_BYTES == 4 ? chunk : floatBitsToUint(chunk_vec4(chunk, vec));
        store_vec4(target, piece * CHUNK_ELEMENTS + 4 * vec, bits, valid);
    }
#else
    if (piece < args.columns / 32) {
        const Unit unit = decode_unit(load_unit(source, piece, args.columns), piece);
        [[unroll]] for (uint vec = 0; vec < 8; vec++) {
            store_vec4(target, 16 * run_of(piece, vec / 4) + vec % 4 * 4,
                       floatBitsToUint(unit_vec4(unit, vec / 4, vec % 4)), valid);
        }
    }
#endif
}

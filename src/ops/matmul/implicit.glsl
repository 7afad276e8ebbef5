// The start of the implicit GEMM's kernels. A thread keeps to its rows, so that neighbouring lanes load neighbouring
// pixels, and the workgroup shares a table of each step's taps.
#include "ops/matmul/implicit.h"
#define ARGUMENTS implicit_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/patches.glsl"
#include "ops/matmul/epilogue.glsl"

layout(constant_id = IMPLICIT_IMAGE_TYPE_CONSTANT) const uint IMAGE_TYPE = ELEMENT_F32;
layout(constant_id = IMPLICIT_FILTER_TYPE_CONSTANT) const uint FILTER_TYPE = ELEMENT_F32;
layout(constant_id = IMPLICIT_PADDED_CONSTANT) const bool PADDED = true;
layout(constant_id = IMPLICIT_BLOCK_ROWS_CONSTANT) const uint BLOCK_ROWS = 64;
layout(constant_id = IMPLICIT_BLOCK_COLUMNS_CONSTANT) const uint BLOCK_COLUMNS = 64;
layout(constant_id = IMPLICIT_STEP_CONSTANT) const uint STEP = 32;

#define K args.patches.elements
#define FIRST_ROW (GROUP.y * BLOCK_ROWS)
#define FIRST_COLUMN (GROUP.x * BLOCK_COLUMNS)

// A position within a window is packed into one word, with a guard bit above each axis. Two additions then compare
// all three axes with both edges of the image.
uvec3 window_span() {
    return (PATCH_AXES(taps.value) - 1) * PATCH_AXES(dilation) + 1;
}

uvec3 field_bits() {
    return uvec3(findMSB(window_span()) + 1);
}

uint pack_position(uvec3 position) {
    const uvec3 bits = field_bits() + 1;
    return position.x | (position.y | position.z << bits.y) << bits.x;
}

uint guard_bits() {
    return pack_position(uvec3(1) << field_bits());
}

struct Patch {
    uint offset;
    uint above_first, below_end;
};

// Rows past the end repeat the last one.
Patch patch_of(uint row) {
    const Pixel corner = corner_of(split_place(min(row, args.rows - 1)));
    const ivec3 span = ivec3(window_span()), position = ivec3(corner.position);
    const uint first = pack_position(clamp(-position, ivec3(0), span));
    const uint end = pack_position(clamp(ivec3(PATCH_AXES(size)) - position, ivec3(0), span));
    return Patch(corner.offset, guard_bits() - first, guard_bits() + end - pack_position(uvec3(1)));
}

// Two steps of the table, four taps to an element.
shared uvec4 tap_offsets[2][STEP / 4], tap_positions[2][STEP / 4];

// Elements past the end repeat the last one, and meet zeros in the filters.
void list_taps(uint step) {
    for (uint i = THREAD; i < STEP; i += THREADS) {
        const Pixel reach = reach_of(split_element(min(step * STEP + i, K - 1)));
        tap_offsets[step % 2][i / 4][i % 4] = reach.offset;
        if (PADDED) {
            tap_positions[step % 2][i / 4][i % 4] = pack_position(reach.position);
        }
    }
}

// Four neighbouring elements of a step, as bits.
uvec4 load_taps(Patch row, uint step, uint quarter) {
    const uvec4 offsets = row.offset + tap_offsets[step % 2][quarter];
    const uvec4 positions = PADDED ? tap_positions[step % 2][quarter] : uvec4(0);
    const uvec4 outside = ~((positions + row.above_first) & (row.below_end - positions)) & guard_bits();
    uvec4 bits = uvec4(0);
    FOR(i, 4) {
        if (!PADDED || outside[i] == 0) {
            bits[i] = load_element_bits(IMAGE_TYPE, 1, args.patches.image + offsets[i]).x;
        }
    }
    return bits;
}

vec4 decode_vec4(uint type, uvec4 bits) {
    vec4 values;
    FOR(i, 4) { values[i] = decode_element(type, bits[i]); }
    return values;
}

// Columns past the end repeat the last one.
u64 filter_of(uint column) {
    return args.filters + u64(min(column, args.columns - 1)) * args.filter_stride;
}

// A row's place in its column of the result, and the first column of its image.
uvec2 locate_row(uint row) {
    const uint image = quotient(row, args.column_rows);
    return uvec2(row - image * args.column_rows.value, image * args.columns);
}

void store_sum(uvec2 row, uint column, float sum) {
    const ChainPlace place = ChainPlace(1, args.column_rows.value, row.y + column, row.x, NO_EXPERT);
    store_f32(args.result + (u64(place.column) * place.width + place.row) * 4, run_epilogue(vec4(sum), place).x);
}

// For kernels that reduce each row, planned by walk_rows. ROW_THREADS threads share a row, four neighbours
// (a quad) at a time. A thread keeps its first HELD quads in registers and reads any others in each pass.
#ifndef SCORIA_OPS_ROWS_GLSL
#define SCORIA_OPS_ROWS_GLSL

#include "kernel/glsl/walk.glsl"

layout(constant_id = 0) const uint ROW_THREADS = 32; // a subgroup or the workgroup
layout(constant_id = 1) const uint HELD = 1;
layout(constant_id = 2) const bool ALIGNED = false;

#include "kernel/glsl/reduce.glsl"

#define HELD_COLUMN(quad) (((quad) * ROW_THREADS + THREAD % ROW_THREADS) * 4)
#define FOR_HELD(quad) [[unroll]] for (uint quad = 0; quad < HELD; quad++)
#define FOR_UNHELD(column) \
    for (uint column = HELD_COLUMN(HELD); column < args.shape.columns; column += ROW_THREADS * 4)

// The start of this thread's row. False, for a whole subgroup, if it has none.
bool row_index(out uvec4 index) {
    const uint row = GROUP.y * (THREADS / ROW_THREADS) + THREAD / ROW_THREADS;
    index = index_in_row(row, 0);
    return ROW_THREADS == THREADS || row < args.shape.rows;
}

bvec4 within_row(uint column) {
    return lessThan(column + uvec4(0, 1, 2, 3), uvec4(args.shape.columns));
}

// Elements past the end of the row read as `outside`.
vec4 load_quad(uint type, strided tensor, uvec4 row, uint column, float outside) {
    const u64 start = address_of(tensor, row);
    vec4 quad = vec4(outside);
    if (!ALIGNED) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            if (column + i < args.shape.columns) {
                quad[i] = load_element(type, start + (column + i) * tensor.stride[0]);
            }
        }
    } else if (column < args.shape.columns) {
        quad = load_elements(type, 4, start + column * element_bytes(type));
    }
    return quad;
}

void store_quad(strided tensor, uvec4 row, uint column, vec4 quad) {
    const u64 start = address_of(tensor, row);
    if (!ALIGNED) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            if (column + i < args.shape.columns) {
                store_f32(start + (column + i) * tensor.stride[0], quad[i]);
            }
        }
    } else if (column < args.shape.columns) {
        store_f32x4(start + column * 4, quad);
    }
}

float sum_of(vec4 quad) {
    return (quad.x + quad.y) + (quad.z + quad.w);
}

#endif

// A kernel that reduces each row includes this, and walk_rows lays out its grid. ROW_THREADS threads share a row,
// a vec4 at a time. A thread keeps its first HELD vec4s in registers and reads any others in each pass.
#ifndef SCORIA_OPS_ROWS_GLSL
#define SCORIA_OPS_ROWS_GLSL

#include "kernel/glsl/walk.glsl"

layout(constant_id = ROWS_ROW_THREADS_CONSTANT) const uint ROW_THREADS = 32; // a subgroup or the workgroup
layout(constant_id = ROWS_HELD_CONSTANT) const uint HELD = 1;
layout(constant_id = ROWS_ALIGNED_CONSTANT) const bool ALIGNED = false;

#include "kernel/glsl/reduce.glsl"

#define HELD_COLUMN(vec) (((vec) * ROW_THREADS + THREAD % ROW_THREADS) * 4)
#define FOR_HELD(vec) [[unroll]] for (uint vec = 0; vec < HELD; vec++)
#define FOR_UNHELD(column) \
    for (uint column = HELD_COLUMN(HELD); column < args.shape.columns; column += ROW_THREADS * 4)

// Finds the start of this thread's row. Returns false, for a whole subgroup, if it has none.
bool row_index(out uvec4 index) {
    const uint row = GROUP.y * (THREADS / ROW_THREADS) + THREAD / ROW_THREADS;
    index = index_in_row(row, 0);
    return ROW_THREADS == THREADS || row < args.shape.rows;
}

bvec4 within_row(uint column) {
    return lessThan(column + uvec4(0, 1, 2, 3), uvec4(args.shape.columns));
}

// Elements past the end of the row read as `outside`.
vec4 load_vec4(uint type, strided tensor, uvec4 row, uint column, float outside) {
    const u64 start = address_of(tensor, row);
    vec4 vec = vec4(outside);
    if (!ALIGNED) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            if (column + i < args.shape.columns) {
                vec[i] = load_element(type, start + (column + i) * tensor.stride[0]);
            }
        }
    } else if (column < args.shape.columns) {
        vec = load_elements(type, 4, start + column * element_bytes(type));
    }
    return vec;
}

void store_vec4(strided tensor, uvec4 row, uint column, vec4 vec) {
    const u64 start = address_of(tensor, row);
    if (!ALIGNED) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            if (column + i < args.shape.columns) {
                store_f32(start + (column + i) * tensor.stride[0], vec[i]);
            }
        }
    } else if (column < args.shape.columns) {
        store_f32x4(start + column * 4, vec);
    }
}

float sum_of(vec4 vec) {
    return (vec.x + vec.y) + (vec.z + vec.w);
}

#endif

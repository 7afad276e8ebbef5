#version 460
// matrix * result = given, for a lower triangular matrix, by forward substitution. A thread solves one column,
// SOLVE_ROWS rows at a time. Nothing above the diagonal enters a sum.
#include "ops/algebra/algebra.h"
#define ARGUMENTS solve_tri_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/walk.glsl"

// A thread reads back what it wrote, which load_f32 and store_f32 do not allow.
layout(buffer_reference, scalar, buffer_reference_align = 4) coherent buffer Solved { float value; };

uvec4 index;

Solved solved(uint row) {
    return Solved(address_of(args.result, index) + row * args.result.stride[1]);
}

// Rows past the end repeat the last one, and are not stored.
float coefficient(uint row, uint column) {
    return load_f32(address_of(args.matrix, uvec4(min(uvec2(column, row), args.rows - 1), index.zw)));
}

void solve_rows(uint first) {
    float rest[SOLVE_ROWS];
    [[unroll]] for (uint i = 0; i < SOLVE_ROWS; i++) {
        rest[i] = load_f32(address_of(args.given, index) + min(first + i, args.rows - 1) * args.given.stride[1]);
    }
    for (uint known = 0; known < first; known++) {
        const float value = solved(known).value;
        [[unroll]] for (uint i = 0; i < SOLVE_ROWS; i++) {
            rest[i] -= coefficient(first + i, known) * value;
        }
    }
    // Each step finishes the first of the rows that are left, and moves the others up.
    for (uint row = first; row < min(first + SOLVE_ROWS, args.rows); row++) {
        const float value = rest[0] / coefficient(row, row);
        [[unroll]] for (uint i = 1; i < SOLVE_ROWS; i++) {
            rest[i - 1] = rest[i] - coefficient(row + i, row) * value;
        }
        solved(row).value = value;
    }
}

void main() {
    if (!walk_index(1, index)) {
        return;
    }
    for (uint first = 0; first < args.rows; first += SOLVE_ROWS) {
        solve_rows(first);
    }
}

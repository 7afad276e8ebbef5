#version 460
// The last column that holds each row's largest value, or 0 for a row of NaN. Columns are exact as floats,
// since a row has at most 2^24.
#include "ops/sum/sum.h"
#define ARGUMENTS sum_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/rows.glsl"

float largest = -INFINITY;
uint place = 0;

void consider(vec4 vec, uint column) {
    [[unroll]] for (uint i = 0; i < 4; i++) {
        if (within_row(column)[i] && vec[i] >= largest) {
            largest = vec[i];
            place = column + i;
        }
    }
}

void main() {
    uvec4 row;
    if (!row_index(row)) {
        return;
    }
    FOR_HELD(vec) { consider(load_vec4(ELEMENT_F32, args.source, row, HELD_COLUMN(vec), 0), HELD_COLUMN(vec)); }
    FOR_UNHELD(column) { consider(load_vec4(ELEMENT_F32, args.source, row, column, 0), column); }
    const float last = row_max(1, largest == row_max(0, largest) ? float(place) : 0);
    if (THREAD % ROW_THREADS == 0) {
        store_u32(address_of(args.result, row), uint(last));
    }
}

#version 460
// The sum of each row.
#include "ops/sum/sum.h"
#define ARGUMENTS sum_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/rows.glsl"

void main() {
    uvec4 row;
    if (!row_index(row)) {
        return;
    }
    vec4 sums = vec4(0);
    FOR_HELD(vec) { sums += load_vec4(ELEMENT_F32, args.source, row, HELD_COLUMN(vec), 0); }
    FOR_UNHELD(column) { sums += load_vec4(ELEMENT_F32, args.source, row, column, 0); }
    const float total = row_sum(0, sum_of(sums));
    if (THREAD % ROW_THREADS == 0) {
        store_f32(address_of(args.result, row), total / args.divided_by);
    }
}

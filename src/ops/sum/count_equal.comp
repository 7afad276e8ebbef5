#version 460
// How many elements of two i32 tensors are equal, as an i64. One workgroup counts them all.
#include "ops/sum/sum.h"
#define ARGUMENTS count_equal_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/walk.glsl"

shared uint subgroup_counts[SUBGROUPS];

void main() {
    uint count = 0;
    for (uint i = THREAD; i < args.shape.columns * args.shape.rows; i += THREADS) {
        const uvec4 index = index_in_row(i / args.shape.columns, i % args.shape.columns);
        count += uint(load_u32(address_of(args.first, index)) == load_u32(address_of(args.second, index)));
    }
    count = subgroupAdd(count);
    if (LANE == 0) {
        subgroup_counts[SUBGROUP] = count;
    }
    barrier();
    if (THREAD == 0) {
        for (uint i = 1; i < SUBGROUPS; i++) {
            count += subgroup_counts[i];
        }
        store_u32x2(args.result, uvec2(count, 0));
    }
}

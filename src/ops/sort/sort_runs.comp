#version 460
// Sorts a run of THREADS columns.
#include "ops/sort/sort.h"
#define ARGUMENTS sort_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/bitonic.glsl"
#include "ops/sort/runs.glsl"

void main() {
    const uint start = GROUP.x * THREADS, column = start + THREAD;
    uvec2 entry = LAST_ENTRY;
    if (column < args.shape.columns) {
        const float value = load_f32(address_of(args.source, index_in_row(args.first_row + GROUP.y, column)));
        entry = make_entry(column, value, args.descending != 0);
    }
    entry = sort_across_threads(entry);
    if (column < args.shape.columns) {
        store_ranked(start, THREAD, entry);
    }
}

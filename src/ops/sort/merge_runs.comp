#version 460
// Merges pairs of runs. An entry's new rank is its old one plus the other run's entries that come before it.
#include "ops/sort/sort.h"
#define ARGUMENTS sort_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/sort_entry.glsl"
#include "ops/sort/runs.glsl"

uint entries_from(uint start) {
    return start < args.shape.columns ? min(min(args.run_length, args.kept), args.shape.columns - start) : 0;
}

void main() {
    const uint slot = GROUP.x * THREADS + THREAD, slots_per_run = min(args.run_length, args.kept);
    const uint run = slot / slots_per_run, rank = slot % slots_per_run;
    const uint start = run * args.run_length, other_start = (run ^ 1) * args.run_length;
    if (run >= divide_up(args.shape.columns, args.run_length) || rank >= entries_from(start)) {
        return;
    }
    const uvec2 entry = load_u32x2(place_in(args.runs_in, start + rank));
    uint before = 0;
    for (uint end = entries_from(other_start); before < end;) {
        const uint middle = (before + end) / 2;
        if (comes_before(load_u32x2(place_in(args.runs_in, other_start + middle)), entry)) {
            before = middle + 1;
        } else {
            end = middle;
        }
    }
    store_ranked(min(start, other_start), rank + before, entry);
}

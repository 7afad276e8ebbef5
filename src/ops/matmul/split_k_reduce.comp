#version 460
// Adds up the partial sums of split-K, and runs the epilogue.
#include "ops/matmul/gemm.h"
#define ARGUMENTS split_k_reduce_arguments
#include "kernel/glsl/kernel.glsl"
#include "ops/matmul/epilogue.glsl"

layout(constant_id = GEMM_WIDE_RESULT_CONSTANT) const bool WIDE_RESULT = false;
const uint ROWS = WIDE_RESULT ? 4 : 1; // of a thread

vec4 load_partial_sums(u64 offset, uint split) {
    const u64 address = args.partial_sums + offset + split * args.split_stride;
    return WIDE_RESULT ? load_f32x4(address) : vec4(load_f32(address));
}

void main() {
    const uint row = ROWS * (GROUP.x * THREADS + THREAD), column = GROUP.y;
    if (row >= args.m) {
        return;
    }
    const u64 offset = (u64(column) * args.m + row) * 4;
    vec4 sums = vec4(0);
    // K is split an even number of ways, so two loads can be in flight.
    for (uint split = 0; split < args.split_k; split += 2) {
        sums += load_partial_sums(offset, split) + load_partial_sums(offset, split + 1);
    }
    const vec4 values = run_epilogue(sums, ChainPlace(ROWS, args.m, column, row, NO_EXPERT));
    if (WIDE_RESULT) {
        store_f32x4(args.result + offset, values);
    } else {
        store_f32(args.result + offset, values.x);
    }
}

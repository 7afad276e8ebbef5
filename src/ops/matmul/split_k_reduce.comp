#version 460
// Adds up the partial sums of split-K, and runs the epilogue.
#include "ops/matmul/gemm.h"
#define ARGUMENTS split_k_reduce_arguments
#include "kernel/glsl/kernel.glsl"
#include "ops/matmul/epilogue.glsl"
#include "ops/matmul/gemm_store.glsl"

// Rows past the end repeat the last one.
vec4 load_partial_sums(uint column, uint row, uint split) {
    const u64 address = args.partial_sums + split * args.split_stride + u64(column) * args.m * 4;
    if (WIDE_RESULT) {
        return load_f32x4(address + u64(row) * 4);
    }
    vec4 sums;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        sums[i] = load_f32(address + u64(min(row + i, args.m - 1)) * 4);
    }
    return sums;
}

void main() {
    const uint row = 4 * (GROUP.x * THREADS + THREAD), column = GROUP.y;
    if (row >= args.m) {
        return;
    }
    vec4 sums = args.split_k % 2 == 0 ? vec4(0) : load_partial_sums(column, row, 0);
    // Two loads are in flight.
    for (uint split = args.split_k % 2; split < args.split_k; split += 2) {
        sums += load_partial_sums(column, row, split) + load_partial_sums(column, row, split + 1);
    }
    store_sums_at(args.result, args.m, column, row, NO_EXPERT, sums);
}

#version 460
// Adds up the partial sums of split-K, and runs the epilogue.
#include "ops/matmul/gemm.h"
#define ARGUMENTS split_k_reduce_arguments
#include "kernel/glsl/kernel.glsl"
#include "ops/matmul/epilogue.glsl"

void main() {
    const uint row = GROUP.x * THREADS + THREAD, column = GROUP.y;
    if (row < args.m) {
        const u64 offset = (u64(column) * args.m + row) * 4;
        float sum = 0;
        for (uint split = 0; split < args.split_k; split++) {
            sum += load_f32(args.partial_sums + offset + split * args.split_stride);
        }
        store_f32(args.result + offset, run_epilogue(vec4(sum), ChainPlace(1, args.m, column, row, NO_EXPERT)).x);
    }
}

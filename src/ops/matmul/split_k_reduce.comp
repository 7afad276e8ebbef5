#version 460
// Adds up the parts of a split depth, which lie at `columns`, `split_stride` apart.
#include "ops/matmul/matmul.glsl"

void main() {
    const uint row = GROUP.x * THREADS + THREAD, column = GROUP.y;
    if (row < args.m) {
        const u64 first = args.columns + (u64(column) * args.m + row) * 4;
        float sum = 0;
        for (uint split = 0; split < args.split_k; split++) {
            sum += load_f32(first + split * args.split_stride);
        }
        store_result(0, column, row, sum);
    }
}

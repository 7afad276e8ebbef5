#version 460
// Running sums. A workgroup takes a segment of a row, a quad for each thread, and starts from the totals of the
// earlier segments, which a first pass wrote.
#include "ops/sum/sum.h"
#define ARGUMENTS cumsum_arguments
#include "ops/kernel.glsl"
#include "ops/rows.glsl"
#define PREFIX_TYPE float
#include "ops/sum/prefix.glsl"

layout(constant_id = 3) const uint PASS = CUMSUM_WHOLE_ROWS;

void main() {
    const uvec4 row = index_in_row(GROUP.y, 0);
    const uint column = (GROUP.x * THREADS + THREAD) * 4;
    const u64 totals = args.totals + u64(GROUP.y) * divide_up(args.shape.columns, THREADS * 4) * 4;
    vec4 sums = load_quad(ELEMENT_F32, args.source, row, column, 0);
    if (PASS == CUMSUM_TOTALS) {
        const float total = row_sum(0, sum_of(sums));
        if (THREAD == 0) {
            store_f32(totals + GROUP.x * 4, total);
        }
        return;
    }
    [[unroll]] for (uint i = 1; i < 4; i++) {
        sums[i] += sums[i - 1];
    }
    sums += sum_before(sums.w);
    if (PASS == CUMSUM_SEGMENTS) {
        float earlier = 0;
        for (uint segment = THREAD; segment < GROUP.x; segment += THREADS) {
            earlier += load_f32(totals + segment * 4);
        }
        sums += row_sum(0, earlier);
    }
    store_quad(args.result, row, column, sums);
}

// The constants and shared memory of the integer GEMM kernels, beyond those of gemm.h.
#ifndef SCORIA_MATMUL_GEMM_INT8_H
#define SCORIA_MATMUL_GEMM_INT8_H

#include "ops/matmul/gemm.h"

// The runs of weights that share a scale, 1 or 2. They are a group, and are summed as integers.
#define INT8_GROUP_RUNS_CONSTANT 9
// With 2, a step is staged while slower subgroups still multiply the one before, which saves a barrier.
#define INT8_BUFFERS_CONSTANT 10
// The next step's loads are in flight while a step is multiplied, which takes registers.
#define INT8_PREFETCHES_CONSTANT 11

// An integer sum starts from the bits of this float, 1.5 * 2^23, and so ends as the bits of their sum. That
// saves a conversion, which some GPUs run at a fraction of the rate.
#define INT8_SUM_BIAS 12582912.0F

// Of gemm_dot_int8.comp: a thread's share of the block.
#define DOT_THREAD_ROWS_CONSTANT 7
#define DOT_THREAD_TOKENS_CONSTANT 8

// A buffer has the codes, then the factors: a scale and an offset for each group of a row, a sum for each
// group of a token, and a scale for each 32 activations. These count slots of 16 bytes.
#define INT8_FACTOR_SLOTS(rows, tokens, units, groups) \
    (((groups) * (2 * (rows) + (tokens)) + (units) * (tokens)) / 4)
// A plane holds one run of every row or token. Its padding spreads a step's stores over the banks.
#define DOT_ROW_PLANE(rows) ((rows) + 4)
#define DOT_TOKEN_PLANE(tokens) ((tokens) + 2)
// A tile is loaded from the start of a slot, so where its K is 8, a run takes two.
#define TILED_RUN_SLOTS(tile_k) ((tile_k) < 16 ? 2 : 1)
#define TILED_LINE(units, tile_k) GEMM_LINE(2 * (units) * TILED_RUN_SLOTS(tile_k))

#endif

#version 460
// GEMM in f32 on any device. A thread holds THREAD_ROWS x 4 results, interleaved with its neighbours' in vec4s of rows.
#include "ops/matmul/gemm.glsl"
#include "kernel/formats/format.glsl"

const uint THREAD_TOKENS = 4;
const uint THREADS_ACROSS = BLOCK_TOKENS / THREAD_TOKENS;
const uint THREADS_DOWN = THREADS / THREADS_ACROSS;
const uint THREAD_ROWS = BLOCK_ROWS / THREADS_DOWN;
const uint COLUMN_LOADS = BLOCK_TOKENS * 8 / THREADS;

// One unit of each row and column, padded against bank conflicts.
shared vec4 weights[BLOCK_ROWS][PORTABLE_LINE];
shared vec4 values[BLOCK_TOKENS][PORTABLE_LINE];

vec4 sums[THREAD_ROWS];

// The row of the block that has this line of `weights`. Neighbouring threads read neighbouring lines.
uint row_of_line(uint line) {
    const uint own = line / THREADS_DOWN;
    return 4 * (own / 4 * THREADS_DOWN + line % THREADS_DOWN) + own % 4;
}

void stage_weights(u64 row, uint step) {
    const Unit unit = decode_unit(load_unit(row, step, MATMUL.k), step);
    [[unroll]] for (uint part = 0; part < 8; part++) {
        weights[THREAD][part] = unit_vec4(unit, part / 4, part % 4);
    }
}

void multiply() {
    for (uint part = 0; part < 8; part++) {
        mat4 columns;
        [[unroll]] for (uint token = 0; token < THREAD_TOKENS; token++) {
            columns[token] = values[THREAD / THREADS_DOWN + token * THREADS_ACROSS][part];
        }
        columns = transpose(columns);
        [[unroll]] for (uint row = 0; row < THREAD_ROWS; row++) {
            const vec4 four = weights[THREAD % THREADS_DOWN + row * THREADS_DOWN][part];
            [[unroll]] for (uint i = 0; i < 4; i++) {
                sums[row] = fma(vec4(four[i]), columns[i], sums[row]);
            }
        }
    }
}

void main() {
    const Block block = locate_block();
    if (block.count == 0) {
        return;
    }
    const u64 row = weights_row(block.matrix, block.first_row + row_of_line(THREAD));
    const uint part = THREAD % 8;
    uint column_offsets[COLUMN_LOADS];
    [[unroll]] for (uint i = 0; i < COLUMN_LOADS; i++) {
        column_offsets[i] = column_offset_of(result_column_of(block, (THREAD + i * THREADS) / 8));
    }
    [[unroll]] for (uint i = 0; i < THREAD_ROWS; i++) {
        sums[i] = vec4(0);
    }

    for (uint step = block.first_step; step < block.end_step; step++) {
        [[unroll]] for (uint i = 0; i < COLUMN_LOADS; i++) {
            values[(THREAD + i * THREADS) / 8][part] =
                load_f32x4(MATMUL.input_columns + (column_offsets[i] + run_of(step, part / 4) * 64 + part % 4 * 16));
        }
        if (THREAD < BLOCK_ROWS) {
            stage_weights(row, step);
        }
        barrier();
        multiply();
        barrier();
    }

    [[unroll]] for (uint i = 0; i < THREAD_TOKENS; i++) {
        const uint token = THREAD / THREADS_DOWN + i * THREADS_ACROSS;
        if (token < block.count) {
            const uint column = result_column_of(block, token);
            [[unroll]] for (uint j = 0; j < THREAD_ROWS; j += 4) {
                store_vec4(block, column, block.first_row + row_of_line(THREAD % THREADS_DOWN + j * THREADS_DOWN),
                           vec4(sums[j][i], sums[j + 1][i], sums[j + 2][i], sums[j + 3][i]));
            }
        }
    }
}

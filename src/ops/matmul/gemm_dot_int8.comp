#version 460
// GEMM on dot products of four bytes, for devices without cooperative matrices. A thread holds THREAD_ROWS x
// THREAD_TOKENS results: rows in vec4s, and tokens interleaved with its neighbours'. For each group it keeps its
// rows' codes in registers, and takes its tokens' in turn.
// Built only for formats of blocks.
#extension GL_EXT_integer_dot_product : require
#include "ops/matmul/gemm_int8.h"
#include "ops/matmul/gemm.glsl"
#define SHARED_CODEBOOK
#include "kernel/formats/format.glsl"

layout(constant_id = DOT_THREAD_ROWS_CONSTANT) const uint THREAD_ROWS = 4;
layout(constant_id = DOT_THREAD_TOKENS_CONSTANT) const uint THREAD_TOKENS = 4;
const uint THREAD_VEC4S = THREAD_ROWS / 4; // 1 or 2
const uint THREADS_DOWN = BLOCK_ROWS / THREAD_ROWS, THREADS_ACROSS = BLOCK_TOKENS / THREAD_TOKENS;

const uint ROW_PLANE = DOT_ROW_PLANE(BLOCK_ROWS), TOKEN_PLANE = DOT_TOKEN_PLANE(BLOCK_TOKENS);
const uint ROW_CODE_SLOTS = 2 * STEP_UNITS * ROW_PLANE, TOKEN_CODE_SLOTS = 2 * STEP_UNITS * TOKEN_PLANE;
const uint RESULT_SLOTS = 0;

#include "ops/matmul/gemm_int8.glsl"

vec4 sums[THREAD_TOKENS][THREAD_VEC4S];
uvec4 row_codes[THREAD_ROWS][GROUP_RUNS];
vec4 row_scales[THREAD_VEC4S], row_offsets[THREAD_VEC4S];

// The thread's first vec4 of rows, and its first token. Both sides of the workgroup are multiples of 4.
#define DOWN (THREAD % THREADS_DOWN)
#define ACROSS (THREAD / THREADS_DOWN)

// A plane has the first row of every vec4, then the second, so that neighbouring threads read neighbouring slots.
uint row_slot(uint run, uint row) {
    return run * ROW_PLANE + row % 4 * (ROW_PLANE / 4) + row / 4;
}

uint token_slot(uint run, uint token) {
    return run * TOKEN_PLANE + token;
}

void stage_run(uint slot, uvec4 codes) {
    slots[slot] = codes;
}

void clear_sums() {
    [[unroll]] for (uint token = 0; token < THREAD_TOKENS; token++) {
        [[unroll]] for (uint i = 0; i < THREAD_VEC4S; i++) {
            sums[token][i] = vec4(0);
        }
    }
}

void read_rows(uint base, uint group) {
    const uint codes = base + row_slot(group * GROUP_RUNS, 0) + DOWN, factors = base + group * (BLOCK_ROWS / 4) + DOWN;
    [[unroll]] for (uint run = 0; run < GROUP_RUNS; run++) {
        [[unroll]] for (uint row = 0; row < THREAD_ROWS; row++) {
            row_codes[row][run] = slots[codes + row_slot(run, row / 4 * 4 * THREADS_DOWN + row % 4)];
        }
    }
    [[unroll]] for (uint i = 0; i < THREAD_VEC4S; i++) {
        row_scales[i] = uintBitsToFloat(slots[factors + (ROW_SCALES + i * THREADS_DOWN)]);
#ifdef HAS_OFFSETS
        row_offsets[i] = uintBitsToFloat(slots[factors + (ROW_OFFSETS + i * THREADS_DOWN)]);
#endif
    }
}

// `line` is the group or the unit, and `token` counts the thread's own.
float token_factor(uint base, uint array, uint line, uint token) {
    const uint first = base + line * (BLOCK_TOKENS / 4) + ACROSS / 4;
    return uintBitsToFloat(slots[first + (array + token * (THREADS_ACROSS / 4))][ACROSS % 4]);
}

int add_dot(int sum, uvec4 left, uvec4 right) {
    sum += dotPacked4x8EXT(int(left.x), int(right.x));
    sum += dotPacked4x8EXT(int(left.y), int(right.y));
    sum += dotPacked4x8EXT(int(left.z), int(right.z));
    return sum + dotPacked4x8EXT(int(left.w), int(right.w));
}

void multiply_token(uint base, uint group, uint token) {
    if (ROUTED && token > 0 && token * THREADS_ACROSS >= block.count) {
        return;
    }
    const uint first = base + token_slot(group * GROUP_RUNS, ACROSS);
    int products[THREAD_ROWS];
    [[unroll]] for (uint run = 0; run < GROUP_RUNS; run++) {
        const uvec4 codes = slots[first + (TOKEN_CODES + token_slot(run, token * THREADS_ACROSS))];
        [[unroll]] for (uint row = 0; row < THREAD_ROWS; row++) {
            const int start = run == 0 ? floatBitsToInt(args.sum_bias) : products[row];
            products[row] = add_dot(start, row_codes[row][run], codes);
        }
    }
    const float scale = token_factor(base, TOKEN_SCALES, group * GROUP_RUNS / 2, token);
    [[unroll]] for (uint row = 0; row < THREAD_ROWS; row++) {
        const uint i = row / 4, j = row % 4;
        sums[token][i][j] = add_group(sums[token][i][j], products[row], row_scales[i][j], scale);
    }
#ifdef HAS_OFFSETS
    const float sum = token_factor(base, TOKEN_SUMS, group, token);
    [[unroll]] for (uint i = 0; i < THREAD_VEC4S; i++) {
        sums[token][i] = fma(row_offsets[i], vec4(-sum), sums[token][i]);
    }
#endif
}

void multiply_step(uint base) {
    [[dont_unroll]] for (uint group = 0; group < STEP_GROUPS; group++) {
        read_rows(base, group);
        EACH_OF_8(token, THREAD_TOKENS, multiply_token(base, group, token))
    }
}

void move_sums_up(uint token) {
    [[unroll]] for (uint i = 0; i < THREAD_VEC4S; i++) {
        sums[token][i] = sums[(token + 1) % THREAD_TOKENS][i];
    }
}

// The epilogue may be large, so it is compiled once, and the sums move up to it.
void store_sums() {
    [[dont_unroll]] for (uint first = 0; first < block.count; first += THREADS_ACROSS) {
        if (first + ACROSS < block.count) {
            const uint column = result_column_of(block, first + ACROSS);
            const float scale = column_scale_of(column);
            store_vec4(block, column, block.first_row + 4 * DOWN, sums[0][0] * scale);
            if (THREAD_VEC4S == 2) {
                store_vec4(block, column, block.first_row + 4 * (DOWN + THREADS_DOWN), sums[0][THREAD_VEC4S - 1] * scale);
            }
        }
        EACH_OF_8(token, THREAD_TOKENS - 1, move_sums_up(token))
    }
}

// The arguments, constants and shared memory of gemv.comp.
#ifndef SCORIA_MATMUL_GEMV_H
#define SCORIA_MATMUL_GEMV_H

#include "ops/matmul/arguments.h"
#include "ops/matmul/epilogue.h"
#include "ops/matmul/prologue.h"

#define GEMV_TEAM_CONSTANT 4
#define GEMV_ROWS_CONSTANT 5
#define GEMV_TOKENS_CONSTANT 6
#define GEMV_FLOAT_INPUT_CONSTANT 7
#define GEMV_PASSES_CONSTANT 11
#define GEMV_SLOTS_CONSTANT 12
#define GEMV_LOGITS_CONSTANT 13

// A workgroup that runs the prologue keeps `vec4s` of its result in shared memory, in so many uvec4s and
// vec2s.
#define GEMV_INPUT_CHUNKS(float_input, vec4s) ((float_input) ? (vec4s) : (vec4s) / 4)
#define GEMV_INPUT_SCALES(float_input, vec4s) ((float_input) ? 1 : (vec4s) / 4)
// Each subgroup, or each team that is smaller, leaves its sums in shared memory. Passes take turns with two
// copies.
#define GEMV_SUM_COPIES(passes) ((passes) > 1 ? 2 : 1)
#define GEMV_MAX_ROWS 4

SHARED_STRUCT(gemv_arguments) {
    matmul_arguments matmul;
    u64 gate_distance; // from a column of the prologue's values to its gates
    u64 ids_or_logits; // i32 [used, tokens]; with GEMV_LOGITS_CONSTANT, one token's f32 [experts]
    u64 index_report;  // for an id that is neither an expert nor -1
    u32 id_stride[2];
    prologue_arguments prologue;
    epilogue_arguments epilogue;
};

#endif

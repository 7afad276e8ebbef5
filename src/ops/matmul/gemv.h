// The arguments, constants and shared memory of gemv.comp.
#ifndef SCORIA_MATMUL_GEMV_H
#define SCORIA_MATMUL_GEMV_H

#include "ops/matmul/arguments.h"
#include "ops/matmul/epilogue.h"
#include "ops/matmul/prologue.h"

#define GEMV_GLU_CONSTANT 0
#define GEMV_BIASED_CONSTANT 1
#define GEMV_GROUPED_CONSTANT 2
#define GEMV_TEAM_CONSTANT 4
#define GEMV_ROWS_CONSTANT 5
#define GEMV_TOKENS_CONSTANT 6
#define GEMV_FLOAT_INPUT_CONSTANT 7
#define GEMV_PASSES_CONSTANT 11
#define GEMV_SLOTS_CONSTANT 12
#define GEMV_SCORES_CONSTANT 13
#define GEMV_K_CONSTANT 14
#define GEMV_DIVIDES_CONSTANT 16

// The runs that a workgroup keeps for each of its columns. Several are padded to whole units and subgroups.
#define GEMV_PADDED_RUNS(runs, multiple) (((runs) + (multiple) - 1) / (multiple) * (multiple))
#define GEMV_COLUMN_RUNS(k, columns, subgroup_runs) \
    GEMV_PADDED_RUNS((k) / 16, (columns) == 1 ? 1 : (subgroup_runs) > 2 ? (subgroup_runs) : 2)
// Each subgroup, or each team that is smaller, leaves its sums in shared memory. Passes take turns with two
// copies.
#define GEMV_SUM_COPIES(passes) ((passes) > 1 ? 2 : 1)

SHARED_STRUCT(gemv_arguments) {
    matmul_arguments matmul;
    // From a column of the prologue's values to its gates or, with a GLU in the epilogue, from the weights to
    // the gate's.
    u64 gate_distance;
    // i32 [used, tokens]. With GEMV_SCORES_CONSTANT, f32 [experts, tokens]. With GEMV_GROUPED_CONSTANT, the
    // tiles of routing.h, whose pairs are id_stride[0] bytes on.
    u64 ids_or_scores;
    u64 report_or_biases; // for an id that is neither an expert nor -1; or what is added to the scores
    u32 id_stride[2];
    prologue_arguments prologue;
    epilogue_arguments epilogue;
};

#endif

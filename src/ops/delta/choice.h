// The measured choice between the delta net's kernels.
#pragma once

#include "ops/delta/problem.h"

struct delta_candidate {
    uint32_t team_columns;        // of the token-by-token kernel, or 0 for the chunked kernels
    struct delta_scan_shape scan; // of the chunked kernels
};

// In the order that builder_choose numbers them.
extern const struct delta_candidate delta_candidates[];
extern const int delta_candidate_count;

// trust.c: see select/self_test.h.
bool delta_is_trusted(struct builder *builder, const struct delta_problem *problem,
                      const struct delta_candidate *candidate);

// Emits whichever kernels are fastest.
void delta_emit(struct builder *builder, const struct delta_problem *problem);

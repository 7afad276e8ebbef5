// Seeded inputs for the gated delta net, and what the float64 recurrence makes of them.
#pragma once

#include "cases/compare.h"
#include "cases/delta.h"

// The op's tolerance in test-backend-ops. Here the outputs and each snapshot must meet it separately.
#define DELTA_TOLERANCE 1e-7

enum gate_kind {
    GATES_MILD,      // the state lasts for tens of tokens
    GATES_NEAR_ZERO, // with small betas, so it lasts for thousands
    GATES_MINUS_100,
    GATES_MIXED, // strong and weak channels in one head; for scalar gates, tokens
    GATES_RAW,
};

// Zero means 1 for a count or a scale, and `heads` for key_heads.
struct sample_kind {
    struct delta_sizes sizes;
    enum gate_kind gates;
    bool identical_keys; // with beta 1
    size_t cache_rows;   // rows mode: sequence i starts from row (2i + 1) mod this
    float value_scale, state_scale, query_scale;
};

struct sample {
    struct delta_sizes sizes;
    float *queries, *keys, *values, *gates, *betas, *states, *gate_bias, *gate_scale;
    int32_t *rows;
    size_t state_count;
    double *expected;
};

struct sample sample_make(struct sample_kind kind);
// After a test has changed the inputs.
void sample_update_expected(struct sample *sample);
void sample_free(struct sample *sample);

// Both return the error, and fail the test if it passes the tolerance.
double sample_check_outputs(const struct sample *sample, const float *outputs);
double sample_check_snapshot(const struct sample *sample, size_t slot, const float *snapshot);

// Attention in float64.
#pragma once

#include "ggml.h"

// Scores of up to 64 carry an f32 rounding into the exponent.
#define IN_F32 2e-5
// Queries, decoded keys and values, and weights are each rounded to f16 once.
#define THROUGH_F16 2e-3

// The node has been computed. An element may be off by `tolerance` times the weighted sum of its values'
// magnitudes, so a row that sees no cell must be exactly 0. NaN and infinities must be in the same places as
// the reference's. Returns how many there are.
int64_t assert_matches_reference(const struct ggml_tensor *node, double tolerance);

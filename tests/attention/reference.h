// Attention in float64.
#pragma once

#include "ggml.h"

// The node has been computed. An element may be off by `tolerance` times the weighted sum of its values'
// magnitudes, so a row that sees no cell must be exactly 0. NaN and infinities must be in the same places as
// the reference's. Returns how many there are.
int64_t assert_matches_reference(const struct ggml_tensor *node, double tolerance);

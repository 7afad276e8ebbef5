// FLASH_ATTN_EXT as its definition reads, in float64.
#pragma once

#include "base/support.h"
#include "ggml.h"

// `sources` holds the elements of each of the node's sources in index order. Adds to `result` and, unless it
// is NULL, to `magnitudes`, which gets the same sums over the values' magnitudes. Fails when out of memory.
bool attention_reference(const struct ggml_tensor *node, float *const sources[GGML_MAX_SRC], double *result,
                         double *magnitudes);

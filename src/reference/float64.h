// The float64 references, applied to a node whose tensors are in host memory.
#pragma once

#include "base/error.h"
#include "ggml.h"

bool float64_covers(const struct ggml_tensor *node);
// Writes the result, rounded to f32. What the op leaves unwritten becomes NaN.
bool float64_compute(struct ggml_tensor *node, struct error *error);

// Has ggml's allocator keep some tensors alive for longer than the unfused graph needs them.
#pragma once

#include "ggml-backend-impl.h"

// For graph_optimize. It goes by topology alone: a list that varied with the shapes would make llama.cpp
// reallocate.
void alloc_deps_add(const struct ggml_cgraph *split,
                    const struct ggml_backend_graph_optimize_params *parameters);

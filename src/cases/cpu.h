// llama.cpp's CPU backend, applied to one node whose tensors are in host memory.
#pragma once

#include "base/error.h"
#include "ggml-backend.h"

// The program must have loaded that backend. The caller frees the result.
ggml_backend_t cpu_open(unsigned threads, struct error *error);
bool cpu_compute(ggml_backend_t cpu, struct ggml_tensor *node, struct error *error);
// Also in the fork's modes of the delta net, for which cpu_compute takes float64 instead.
bool cpu_compute_as_given(ggml_backend_t cpu, struct ggml_tensor *node, struct error *error);

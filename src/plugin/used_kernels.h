// The names of the kernels that graphs have dispatched, for `scoria report`.
#pragma once

#include "compile/plan.h"

// Its name for ggml_backend_reg_get_proc_address.
#define USED_KERNELS_FUNCTION "ggml_backend_scoria_used_kernels"

// Writes the names, each followed by a space. Nothing is kept before the first call.
typedef void used_kernels_function(char *names, size_t bytes);
used_kernels_function used_kernels;

void used_kernels_add(const struct plan *plan);

// Tells a wrong result from a rounded one. A fixed tolerance cannot: an outlier among the activations, or a
// sum that cancels, makes a correct backend's error as large as one likes. So the reference is computed again
// with noise in its operands, and shows how far rounding moves each row of these very results.
#pragma once

#include "cases/cpu.h"

// In float64 where float64_covers the node, and otherwise by the CPU backend, which then works in f32.
// Such a node fails if `cpu` is NULL.
bool reference_compute(ggml_backend_t cpu, struct ggml_tensor *node, struct error *error);

// One of some nodes in host memory, each of which may read the results of those before it.
struct rounded_result {
    struct ggml_tensor *node;    // holds the result of reference_compute
    const void *actual, *before; // as for compare_error; NULL if the backend never writes this result
    double tolerance;            // of the NMSE
    bool is_wrong;
};

// A result is wrong if the rows that are further off than rounding explains are above its tolerance. The
// nodes' results are overwritten, except a sort's. The verdict is the same on every run.
bool rounding_find_wrong(ggml_backend_t cpu, struct rounded_result *results, size_t count,
                         struct error *error);

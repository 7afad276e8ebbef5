// A small ggml graph copied to host memory, where its reference is computed.
//
// No node overwrites anything: one that writes in place or through a view gets its own copy of the storage.
// So the graph can be computed again, and a node sees such a write only if it reads the node that made it.
#pragma once

#include "base/error.h"
#include "ggml-backend.h"

#define GRAPH_COPY_MAX_TENSORS 192

struct copied_tensor {
    struct ggml_tensor tensor; // first, so that `src` and `view_src` lead to other copied tensors
    const struct ggml_tensor *original;
    bool is_output; // the caller sets it
    // Owned by the copy. The caller gives it to each input. Any other tensor starts as NaN.
    void *memory;

    // graph_copy_compute sets these, and the tensor's `data`.
    const void *before; // for a write through a view, what its bytes held until then; otherwise NULL
    double tolerance;   // the widest of the node and of those behind it, whose errors it inherits
};

struct graph_copy {
    int count;
    struct copied_tensor tensors[GRAPH_COPY_MAX_TENSORS]; // each after its sources
};

// Copies the tensors and all that they are computed from, without any data. NULL on failure.
struct graph_copy *graph_copy_create(struct ggml_tensor *const tensors[], int count, struct error *error);
void graph_copy_destroy(struct graph_copy *copy);

// NULL if it was not copied.
struct copied_tensor *graph_copy_find(struct graph_copy *copy, const struct ggml_tensor *original);

static inline struct copied_tensor *copied_tensor_of(const struct ggml_tensor *tensor) {
    return (struct copied_tensor *)tensor;
}

// False for a leaf and for a view, which write nothing.
bool tensor_is_computed(const struct ggml_tensor *tensor);

// Applies reference_compute to each node. Call it once.
bool graph_copy_compute(struct graph_copy *copy, ggml_backend_t cpu, struct error *error);

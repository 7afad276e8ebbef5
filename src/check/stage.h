// A specimen in a device's memory, with guard bytes round each of its roots.
#pragma once

#include "check/outcome.h"
#include "check/specimen.h"
#include "ggml-backend.h"

struct stage {
    const struct specimen *specimen;
    ggml_backend_t backend;
    struct ggml_context *context;
    ggml_backend_buffer_t buffer;
    struct ggml_tensor *node, *roots[SPECIMEN_SLOTS], *guards[SPECIMEN_SLOTS + 1];
};

// Makes the tensors, and allocates nothing on the device yet.
void stage_init(struct stage *stage, const struct specimen *specimen, ggml_backend_t backend);
void stage_finish(struct stage *stage);

// Uploads everything afresh and computes the node. Returns the bytes of the result's root, which the caller
// frees, or NULL with a fault in `outcome`.
void *stage_run(struct stage *stage, struct outcome *outcome);

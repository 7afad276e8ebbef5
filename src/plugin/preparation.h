// Prepares a model's kernels while it loads. llama.cpp reserves memory for a token and for a whole batch
// before it computes anything, and the scheduler shows each of those graphs to the backend. The sizes in
// between follow from the two (compile/resize.h).
#pragma once

#include "compile/resize.h"
#include "runtime/executor.h"

// What has been seen of each topology.
struct preparation {
    struct topology *topologies;
    size_t count, capacity;
};

// Takes a split that is not allocated yet. A failure only leaves the work to the first graph that needs it.
void preparation_add(struct preparation *preparation, struct executor *executor,
                     const struct ggml_cgraph *split);
// Leaves it empty.
void preparation_clear(struct preparation *preparation);

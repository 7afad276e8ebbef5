// The rounding errors that a correct backend may put into a node's operands, drawn at random.
#pragma once

#include "base/error.h"
#include "ggml.h"

// A node that writes the original's result, from contiguous f32 copies of the sources that may be rounded.
struct noisy_node {
    struct ggml_tensor node, sources[GGML_MAX_SRC];
};

// Call noisy_node_finish in either case.
bool noisy_node_init(struct noisy_node *noisy, const struct ggml_tensor *node, uint64_t *random,
                     struct error *error);
void noisy_node_finish(struct noisy_node *noisy);

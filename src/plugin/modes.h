// The sources, op_params words and modes that ggml defines for each op, implemented here or not. A node with
// any other comes from a newer ggml or a fork, and the CPU backend would ignore the difference.
#pragma once

#include "kernel/node.h"

// Fails, naming the op, slot or word, unless the node uses only what ggml defines.
bool modes_check(const struct ggml_tensor *node, struct error *reason);
// Whether ggml defines any op_params word for the op.
bool modes_has_parameters(enum ggml_op op);

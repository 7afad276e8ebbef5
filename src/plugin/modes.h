// The sources, op_params words and modes that ggml defines for each op, implemented here or not. A node with
// any other comes from a newer ggml or a fork, and the CPU backend would ignore the difference.
#pragma once

#include "base/error.h"
#include "kernel/node.h"

// As ggml_op_desc, which reads past its tables for an op or a mode that ggml does not know.
const char *tensor_op_name(const struct ggml_tensor *tensor);

// Fails, naming the op, type, slot or word, unless the node uses only what ggml defines.
bool modes_check(const struct ggml_tensor *node, struct error *reason);
// Whether ggml defines any op_params word for the op.
bool modes_has_parameters(enum op op);
// Sets the words of a node whose tensor has passed modes_check.
void modes_translate(const struct ggml_tensor *tensor, struct node *node);
// Equal for nodes that compute the same function, whatever their sizes and types.
uint64_t modes_hash(const struct node *node);

// The scheduler uploads a node's weights anew for each graph, and of experts only those that were picked.
#include "plugin/modes.h"
#include "plugin/plugin.h"

// A weight crosses PCIe in about the time that a desktop's CPU takes to apply it to this many tokens.
#define BREAK_EVEN_TOKENS 8
// Gains and biases are small, so for them it is the activations that should stay where the matmuls are.
// Those of a few tokens are below this.
#define PROMPT_RESULT_BYTES MIB

bool offload_op(ggml_backend_dev_t device, const struct ggml_tensor *node) {
    (void)device;
    switch (tensor_op(node)) {
    case OP_GET_ROWS: return false; // reads a few rows of a large table
    case OP_MUL_MAT:
    case OP_MUL_MAT_ID:
        return ggml_nrows(node) > BREAK_EVEN_TOKENS * node->src[0]->ne[2] * node->src[0]->ne[3];
    default: return ggml_nbytes(node) >= PROMPT_RESULT_BYTES;
    }
}

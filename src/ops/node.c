#include "ops/node.h"

bool node_check_all_read(const struct node *node, struct error *reason) {
    for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
        if (node->tensor->src[slot] && !(node->sources_read >> slot & 1)) {
            return error_set(reason, "source %d is set, which selects a mode that is not implemented", slot);
        }
    }
    for (int word = 0; word < NODE_WORDS; word++) {
        if (node->tensor->op_params[word] && !(node->words_read >> word & 1)) {
            return error_set(reason, "op_params word %d is set, which selects a mode that is not implemented",
                             word);
        }
    }
    return true;
}

// A graph node as a planner sees it. Sources and op_params are reached only through these accessors,
// which mark them: whatever is set and was not read declines the node.
#pragma once

#include <string.h>

#include "base/error.h"
#include "host/version.h"

#define NODE_WORDS (GGML_MAX_OP_PARAMS / 4)

struct node {
    const struct ggml_tensor *tensor; // the result; never touch its src or op_params directly
    uint32_t sources_read, words_read;
};

// NULL for an empty slot. Read a slot only in the modes that use it.
static inline const struct ggml_tensor *node_source(struct node *node, int slot) {
    node->sources_read |= 1U << slot;
    return node->tensor->src[slot];
}

// Decline the values that you do not know.
static inline int32_t node_word(struct node *node, int word) {
    node->words_read |= 1U << word;
    return node->tensor->op_params[word];
}

static inline float node_float(struct node *node, int word) {
    const int32_t bits = node_word(node, word);
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// For a word that cannot change the result; pass a named constant.
static inline void node_ignore_hint(struct node *node, int word) {
    node->words_read |= 1U << word;
}

// Fails, naming the slot or word, if the node holds something that was not read.
bool node_check_all_read(const struct node *node, struct error *reason);

// A node computes one value. A lowering reaches its sources and op_params through the accessors, which mark
// them: whatever is set and was not read declines the node. The fields are for looking without implementing.
#pragma once

#include "base/error.h"
#include "kernel/op.h"
#include "kernel/value.h"

#define NODE_SOURCES 10
#define NODE_WORDS 16

// One bit for each source slot, and one for each word.
struct node_marks {
    uint16_t sources, words;
};

struct node {
    enum op op;
    const struct value *result;
    const struct value *sources[NODE_SOURCES];
    // ggml's op_params, except that word 0 of UNARY and GLU is an ACTIVATION_ or GLU_ number.
    int32_t words[NODE_WORDS];
    struct node_marks read;

    int index;                        // in its graph
    const char *name, *description;   // the tensor's name, and its op as ggml_op_desc has it
    const struct ggml_tensor *tensor; // that it was imported from; only the CPU computes with it

    struct node *root; // of the group that it is lowered with; NULL until it has one
    int last_read;     // the index of the last node with which it is computed or recomputed
    bool is_barred;    // from fusion, which would need more memory than there is
};

// NULL for an empty slot. Read a slot only in the modes that use it.
static inline const struct value *node_source(struct node *node, int slot) {
    node->read.sources |= 1U << slot;
    return node->sources[slot];
}

// Decline the values that you do not know.
static inline int32_t node_word(struct node *node, int word) {
    node->read.words |= 1U << word;
    return node->words[word];
}

static inline float node_float(struct node *node, int word) {
    const int32_t bits = node_word(node, word);
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// For a word that cannot change the result; pass a named constant.
static inline void node_ignore_hint(struct node *node, int word) {
    node->read.words |= 1U << word;
}

// Fails, naming the slot or word, if the node holds something that was not read.
bool node_check_all_read(const struct node *node, struct error *reason);

// These return the `op` node that has computed a value, or NULL. They take NULL.
// The value is the node's result as it stands.
struct node *producer_of(const struct value *value, enum op op);
// It may be a reshape of the result: the same packed elements in the same order.
struct node *reshaped_producer_of(const struct value *value, enum op op);
// It may be any view into the result. `value->offset - producer->result->offset` is where it starts.
struct node *viewed_producer_of(const struct value *value, enum op op);

// Lists the nodes that read the node's result through any view, once for each source slot. Returns -1 if
// there are more than `capacity`, or if the result escapes or shares its storage with another write.
int node_readers(const struct node *node, struct node **readers, int capacity);

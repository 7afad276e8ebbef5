// What the blocks of a random model are built with. Each random choice is a statement of its own, since C
// leaves the order of a call's arguments open.
#pragma once

#include "base/random.h"
#include "random/model.h"

#define MOST_LATE_READERS 32

struct builder {
    const struct model *model;
    struct model_graph *graph;
    struct ggml_context *context;
    int64_t tokens;
    uint64_t random;
    int disturbed_percent;
    bool is_ranked; // the values will be sorted, so a disturbance must keep their order within each row
    struct ggml_tensor *read_late[MOST_LATE_READERS];
    int read_late_count;
};

static inline bool one_in(struct builder *b, int count) {
    return random_integer(&b->random, 1, count) == 1;
}

static inline int choice(struct builder *b, int count) {
    return (int)random_integer(&b->random, 0, count - 1);
}

// Its contents are new in each run.
struct ggml_tensor *new_input(struct builder *b, struct description description);
void add_output(struct builder *b, struct ggml_tensor *tensor);
// Puts the node into the graph now, after those put there before.
struct ggml_tensor *expand(struct builder *b, struct ggml_tensor *node);

// Expands the node and sometimes disturbs it. Returns what its readers are to read.
struct ggml_tensor *step(struct builder *b, struct ggml_tensor *node);
// Adds the extra readers that were put off.
void add_late_readers(struct builder *b);
// A copy that Scoria declines, so that the scheduler splits the graph there.
struct ggml_tensor *copy_on_cpu(struct builder *b, struct ggml_tensor *tensor);

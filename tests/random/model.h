// A random model: a stack of blocks as llama.cpp's models build them, with random optional parts. Between
// their nodes come disturbances that a fusion must notice: extra readers, outputs, writes in place, and
// nodes that break a pattern.
#pragma once

#include "random/store.h"

#define MODEL_MOST_NODES 4096
#define MODEL_MOST_INPUTS 64
#define MODEL_MOST_OUTPUTS 256

// The seed decides the blocks. The graphs of one seed differ only in their number of tokens.
struct model {
    uint64_t seed;
    enum ggml_type weight_type;
    bool is_varied;        // in its matmuls' prologues and epilogues, each combination of which is a pipeline
    struct store *weights; // never written
    struct store *caches;
};

struct model_graph {
    struct ggml_context *context;
    struct ggml_cgraph *graph; // node i is named "i"
    struct ggml_tensor *inputs[MODEL_MOST_INPUTS], *outputs[MODEL_MOST_OUTPUTS];
    struct description input_contents[MODEL_MOST_INPUTS];
    int input_count, output_count;
};

// The caller frees the graph's context.
void model_build(const struct model *model, int64_t tokens, struct model_graph *graph);

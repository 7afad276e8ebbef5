// Has Scoria plan graphs on a GPU where nothing executes, and compiles the kernels that it would dispatch.
#pragma once

#include "drivers/gpus.h"
#include "ggml.h"

// Checks that Scoria's device is this GPU.
void pipelines_start(const struct known_gpu *expected);

// A context for the next graph.
struct ggml_context *pipelines_context(void);

// Plans the graph of this node with the default variants, and then with each one whose name starts with
// `prefix`, unless that is NULL. Frees the context. Each new kernel is compiled in a child process, so that a
// crash costs one line of the report.
void pipelines_compile(struct ggml_context *context, struct ggml_tensor *result, const char *prefix);

// Compiles the newest kernel again with each subgroup size that it may ask for, and returns how many there
// are.
size_t pipelines_compile_at_each_subgroup_size(void);

// How many different kernels of the latest graph have a shader whose name starts so.
size_t pipelines_count(const char *prefix);

// Prints how many kernels were compiled since the last call, and returns how many of them crashed or failed.
size_t pipelines_report(void);

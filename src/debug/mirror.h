// Copies of a group's nodes in host memory, for the CPU to compute from what the device holds now.
#pragma once

#include "runtime/executor.h"

struct mirrored_node {
    const struct node *original;
    struct ggml_tensor node, sources[GGML_MAX_SRC];
    void *blocks[GGML_MAX_SRC + 1]; // the memory that it owns
};

// Downloads the node's own bytes and its sources'. What one of the `earlier` nodes computes is taken from
// that. Call mirror_finish in either case.
bool mirror_init(struct mirrored_node *mirror, const struct executor *executor, const struct node *node,
                 const struct mirrored_node *earlier, size_t earlier_count, struct error *error);
void mirror_finish(struct mirrored_node *mirror);
// Its result's bytes as they are now. The caller frees them.
void *mirror_copy_result(const struct mirrored_node *mirror, struct error *error);

// The value's bytes, gaps included. The caller frees them.
void *mirror_download(const struct executor *executor, const struct value *value, struct error *error);

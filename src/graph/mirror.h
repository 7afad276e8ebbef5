// Copies of some of a graph's nodes in host memory, for the CPU to compute from what the device holds now.
#pragma once

#include "cases/cpu.h"
#include "gpu/queue.h"
#include "graph/graph.h"

// Where a graph's tensors are.
struct memory_map {
    struct gpu_device *device;
    const struct graph *graph;
    struct gpu_buffer *ring; // of graph/relocate.h, or NULL
};

struct gpu_span memory_map_find(const struct memory_map *map, const struct ggml_tensor *tensor);

struct mirrored_node {
    const struct ggml_tensor *original;
    struct ggml_tensor node, sources[GGML_MAX_SRC];
    void *blocks[GGML_MAX_SRC + 1]; // the memory that it owns
};

// Downloads the node's own bytes and its sources'. What one of the `earlier` nodes computes is taken from
// that. Call mirror_finish in either case.
bool mirror_init(struct mirrored_node *mirror, const struct memory_map *map, const struct ggml_tensor *node,
                 const struct mirrored_node *earlier, size_t earlier_count, struct error *error);
void mirror_finish(struct mirrored_node *mirror);
// Its result's bytes as they are now. The caller frees them.
void *mirror_copy_result(const struct mirrored_node *mirror, struct error *error);

// The tensor's bytes, gaps included. The caller frees them.
void *mirror_download(const struct memory_map *map, const struct ggml_tensor *tensor, struct error *error);
// A tensor of the same layout and op, with its bytes at `data` and in no buffer.
struct ggml_tensor mirror_detach(const struct ggml_tensor *tensor, void *data);

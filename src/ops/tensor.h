// Where a tensor's bytes are. A device buffer's base is its device address, so `data` is one too.
#pragma once

#include "base/range.h"
#include "base/support.h"
#include "ggml.h"
#include "ops/arguments.h"

// 0 for NULL, and for a tensor that is not allocated yet.
static inline uint64_t tensor_address(const struct ggml_tensor *tensor) {
    return tensor ? (uint64_t)(uintptr_t)tensor->data : 0;
}

static inline void tensor_set_address(struct ggml_tensor *tensor, uint64_t address) {
    tensor->data = (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

// From the first byte to the last, gaps included. Empty for NULL.
static inline struct range tensor_range(const struct ggml_tensor *tensor) {
    return (struct range){tensor_address(tensor), tensor ? ggml_nbytes(tensor) : 0};
}

// All zero for NULL.
static inline strided tensor_strided(const struct ggml_tensor *tensor) {
    if (!tensor) {
        return (strided){0};
    }
    return (strided){tensor_address(tensor), {tensor->nb[0], tensor->nb[1], tensor->nb[2], tensor->nb[3]}};
}

// Whether rows are packed and each starts at a multiple of `bytes`. This depends on the address: it may
// choose between kernels, but never decline.
static inline bool tensor_rows_aligned(const struct ggml_tensor *tensor, uint64_t bytes) {
    uint64_t offsets = tensor_address(tensor);
    for (int dim = 1; dim < GGML_MAX_DIMS; dim++) {
        offsets |= tensor->ne[dim] > 1 ? tensor->nb[dim] : 0;
    }
    return tensor->nb[0] == ggml_type_size(tensor->type) && offsets % bytes == 0;
}

// Whether each index names the same bytes in both.
static inline bool tensors_coincide(const struct ggml_tensor *a, const struct ggml_tensor *b) {
    return a->data == b->data && a->type == b->type && ggml_are_same_shape(a, b) &&
           ggml_are_same_stride(a, b);
}

// Mixes in the type, the shape and the strides.
static inline uint64_t tensor_hash_layout(uint64_t hash, const struct ggml_tensor *tensor) {
    hash = hash_mix(hash, tensor->type);
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        hash = hash_mix(hash_mix(hash, (uint64_t)tensor->ne[dim]), tensor->nb[dim]);
    }
    return hash;
}

// ggml_op_desc, which reads past its tables for an op or a mode that ggml does not know.
static inline const char *tensor_op_name(const struct ggml_tensor *tensor) {
    const uint32_t mode = (uint32_t)tensor->op_params[0];
    const bool is_unknown = (tensor->op == GGML_OP_UNARY && mode >= GGML_UNARY_OP_COUNT) ||
                            (tensor->op == GGML_OP_GLU && mode >= GGML_GLU_OP_COUNT);
    if ((unsigned)tensor->op >= GGML_OP_COUNT) {
        return "an unknown op";
    }
    return is_unknown ? ggml_op_name(tensor->op) : ggml_op_desc(tensor);
}

// A node that computes nothing.
static inline bool tensor_is_plain_view(const struct ggml_tensor *tensor) {
    return tensor->op == GGML_OP_NONE || tensor->op == GGML_OP_VIEW || tensor->op == GGML_OP_RESHAPE ||
           tensor->op == GGML_OP_PERMUTE || tensor->op == GGML_OP_TRANSPOSE;
}

// The node or leaf whose bytes a chain of views shows.
static inline const struct ggml_tensor *tensor_behind_views(const struct ggml_tensor *tensor) {
    while (tensor->op != GGML_OP_NONE && tensor_is_plain_view(tensor) && tensor->src[0]) {
        tensor = tensor->src[0];
    }
    return tensor;
}

#define TENSOR_TEXT_BYTES 104

// Such as "f32 4096x512". Returns `text`.
const char *tensor_text(const struct ggml_tensor *tensor, char text[TENSOR_TEXT_BYTES]);

#define SOURCES_TEXT_BYTES (2 * (TENSOR_TEXT_BYTES + 2))

// The same of the node's first two sources, with a comma between them. Returns `text`.
const char *tensor_sources_text(const struct ggml_tensor *node, char text[SOURCES_TEXT_BYTES]);

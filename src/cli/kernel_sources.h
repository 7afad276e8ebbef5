// The graphs whose kernels `scoria kernels` compiles: a model's, or a built-in set that reaches every kernel.
#pragma once

#include "debug/kernel_list.h"
#include "ggml-backend.h"

// Sets of ggml types have a bit for each.
#define TYPE_BIT(type) (1ULL << (type))
#define TYPE_BITS 64

// Those that llama.cpp offers for the KV cache.
#define CACHE_TYPES                                                                   \
    (TYPE_BIT(GGML_TYPE_F32) | TYPE_BIT(GGML_TYPE_F16) | TYPE_BIT(GGML_TYPE_BF16) |   \
     TYPE_BIT(GGML_TYPE_Q8_0) | TYPE_BIT(GGML_TYPE_Q4_0) | TYPE_BIT(GGML_TYPE_Q4_1) | \
     TYPE_BIT(GGML_TYPE_Q5_0) | TYPE_BIT(GGML_TYPE_Q5_1) | TYPE_BIT(GGML_TYPE_IQ4_NL))

// `device` is a described one. Both fill in `list`.

// kernels_of_model.c: with each of `cache_types` in turn.
bool list_model_kernels(ggml_backend_dev_t device, const char *path, uint64_t cache_types,
                        struct kernel_list *list, struct error *error);
// kernels_built_in.c: with weights and caches of `types`. A graph that has neither counts as f32.
bool list_built_in_kernels(ggml_backend_dev_t device, uint64_t types, struct kernel_list *list,
                           struct error *error);

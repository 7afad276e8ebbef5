// The tests are written for llama.cpp v0.9.0 (backend API 3), and this lets them compile against v0.4.0 (API
// 2).
#pragma once

#include "ggml.h"

#if SCORIA_HOST_API == 3

// For the entries of a list that v0.4.0 lacks.
#define ON_NEWER_HOST(...) __VA_ARGS__
// Attention's list of cache rows, gated HC_PRE, HC_POST without a matrix, and views that overlap themselves.
#define HOST_HAS_NEWER_MODES 1

#elif SCORIA_HOST_API == 2

#define ON_NEWER_HOST(...)
#define HOST_HAS_NEWER_MODES 0

// These nodes cannot be built.
static inline struct ggml_tensor *unavailable_node(struct ggml_context *context, ...) {
    (void)context;
    return NULL;
}
#define ggml_dsv4_hc_pre_gated unavailable_node
#define ggml_flash_attn_ext_rows unavailable_node
#define ggml_top_k_mask unavailable_node

// This version emits only 0 and F32, and no precision for an input. The others can only change the rounding.
#define GGML_PREC_UNDEFINED GGML_PREC_DEFAULT
#define GGML_PREC_BF16 ((enum ggml_prec)15)
#define GGML_PREC_F16 ((enum ggml_prec)20)
#define GGML_PREC_Q8 ((enum ggml_prec)30)
#define GGML_PREC_Q4 ((enum ggml_prec)40)

static inline bool ggml_prec_set_acc(struct ggml_tensor *node, enum ggml_prec precision) {
    node->op_params[node->op == GGML_OP_FLASH_ATTN_EXT ? 3 : 0] = precision;
    return true;
}

static inline bool ggml_prec_set_src(struct ggml_tensor *node, enum ggml_prec precision, int slot) {
    node->op_params[2 + slot] = precision;
    return true;
}

#else
#error "Scoria knows ggml's backend API 2 and 3, and this llama.cpp has another; use v0.9.0"
#endif

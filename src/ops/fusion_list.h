// Every fusion, with the op at its root. The first that applies is taken.
#pragma once

#include "kernel/chain.h"

// A rule that ends in a chain may have any op that can be a step at its root.
#define AT_STEP(op, kind, X, rule) X(op, rule)

// clang-format off
#define FUSIONS(X) \
    X(ADD, fuse_norm) \
    X(MUL, fuse_norm) \
    X(MUL, fuse_gate) \
    X(SCALE, fuse_norm) \
    X(SCALE, fuse_rope) \
    X(SET_ROWS, fuse_rope) \
    X(ROPE, fuse_rope) \
    X(FLASH_ATTN_EXT, fuse_attention) \
    X(ROPE_BACK, fuse_attention) \
    X(GATED_DELTA_NET, fuse_delta_net) \
    X(UNARY, fuse_ssm_conv) \
    X(ADD, fuse_hyper_head) \
    X(ADD, fuse_ssm_step) \
    X(GLU, fuse_ssm_step) \
    CHAIN_OPS(AT_STEP, X, fuse_moe_combine) \
    CHAIN_OPS(AT_STEP, X, fuse_convolution) \
    X(MUL_MAT, fuse_convolution) \
    CHAIN_OPS(AT_STEP, X, fuse_matmul) \
    X(GLU, fuse_gated_matmul) \
    X(MUL_MAT, fuse_hyper_site) \
    X(DSV4_HC_POST, fuse_hyper_post) \
    X(MUL_MAT, fuse_matmul) \
    X(MUL_MAT_ID, fuse_matmul) \
    X(ARGSORT, fuse_router) \
    X(GET_ROWS, fuse_router_with_ids) \
    X(GET_ROWS, fuse_gather) \
    X(CONT, fuse_compressor) \
    /* end of the fusions */
// clang-format on

// Every op that has cases: X(op, cases in a run, builder, parameters).
#pragma once

#include "check/builder.h"

// clang-format off
#define FAMILIES(X) \
    X(MUL_MAT, 87, build_product, product_parameters) \
    X(MUL_MAT_ID, 58, build_experts, experts_parameters) \
    X(GET_ROWS, 29, build_get_rows, get_rows_parameters) \
    X(FLASH_ATTN_EXT, 40, build_attention, attention_parameters) \
    X(GATED_DELTA_NET, 50, build_delta_net, delta_net_parameters) \
    X(SSM_CONV, 8, build_convolution, convolution_parameters) \
    X(ACC, 16, build_window, window_parameters) \
    X(SET, 16, build_window, window_parameters) \
    X(DSV4_HC_COMB, 12, build_hc_comb, hc_comb_parameters) \
    X(DSV4_HC_PRE, 12, build_hc_pre, hc_pre_parameters) \
    X(DSV4_HC_POST, 12, build_hc_post, hc_post_parameters) \
    X(ADD, 8, build_binary, binary_parameters) \
    X(SUB, 8, build_binary, binary_parameters) \
    X(MUL, 8, build_binary, binary_parameters) \
    X(DIV, 8, build_binary, binary_parameters) \
    X(UNARY, 16, build_unary, unary_parameters) \
    X(GLU, 10, build_glu, glu_parameters) \
    X(SCALE, 8, build_rows, rows_parameters) \
    X(NORM, 8, build_rows, rows_parameters) \
    X(RMS_NORM, 8, build_rows, rows_parameters) \
    X(L2_NORM, 8, build_rows, rows_parameters) \
    X(SUM_ROWS, 8, build_rows, rows_parameters) \
    X(CUMSUM, 8, build_rows, rows_parameters) \
    X(ARGSORT, 8, build_rows, rows_parameters) \
    X(TOP_K, 16, build_top_k, top_k_parameters) \
    X(SOFT_MAX, 12, build_soft_max, soft_max_parameters) \
    X(ROPE, 12, build_rope, rope_parameters) \
    X(CPY, 12, build_copy, copy_parameters) \
    X(SET_ROWS, 12, build_set_rows, copy_parameters) \
    X(CONCAT, 8, build_concat, concat_parameters) \
    /* end of the families */
// clang-format on

#define DECLARE_FAMILY(op, count, builder, parameters) \
    case_build builder;                                \
    extern const struct parameter parameters[];
FAMILIES(DECLARE_FAMILY) // NOLINT(readability-redundant-declaration): ops share builders

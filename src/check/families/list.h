// Every op and fused group that has cases: X(name, cases in a run, builder, parameters).
#pragma once

#include "check/case.h"

// clang-format off
#define OP_FAMILIES(X) \
    X(MUL_MAT, 58, build_matmul, matmul_parameters) \
    X(MUL_MAT_ID, 58, build_experts, experts_parameters) \
    X(GET_ROWS, 29, build_get_rows, get_rows_parameters) \
    X(FLASH_ATTN_EXT, 40, build_attention, attention_parameters) \
    X(GATED_DELTA_NET, 40, build_delta_net, delta_net_parameters) \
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
    X(ADD_ID, 4, build_add_id, add_id_parameters) \
    X(LIGHTNING_INDEXER, 6, build_indexer, indexer_parameters) \
    X(TOP_K_MASK, 6, build_top_k_mask, top_k_mask_parameters) \
    X(ROPE_BACK, 4, build_rope, rope_parameters) \
    X(SSM_SCAN, 4, build_ssm_scan, ssm_scan_parameters) \
    X(GATED_LINEAR_ATTN, 4, build_linear_attention, linear_attention_parameters) \
    X(RWKV_WKV6, 4, build_linear_attention, linear_attention_parameters) \
    X(RWKV_WKV7, 4, build_linear_attention, linear_attention_parameters) \
    X(SQR, 4, build_function, function_parameters) \
    X(SQRT, 4, build_function, function_parameters) \
    X(LOG, 4, build_function, function_parameters) \
    X(SIN, 4, build_function, function_parameters) \
    X(COS, 4, build_function, function_parameters) \
    X(CLAMP, 4, build_function, function_parameters) \
    X(LEAKY_RELU, 4, build_function, function_parameters) \
    X(FILL, 4, build_function, function_parameters) \
    X(MEAN, 4, build_rows, rows_parameters) \
    X(SUM, 4, build_rows, rows_parameters) \
    X(ARGMAX, 6, build_argmax, argmax_parameters) \
    X(CONT, 8, build_cont, cont_parameters) \
    X(DUP, 4, build_cont, cont_parameters) \
    X(REPEAT, 4, build_repeat, repeat_parameters) \
    X(PAD, 4, build_pad, pad_parameters) \
    X(PAD_REFLECT_1D, 4, build_shift, shift_parameters) \
    X(ROLL, 4, build_shift, shift_parameters) \
    X(DIAG_MASK_INF, 4, build_shift, shift_parameters) \
    X(DIAG_MASK_ZERO, 4, build_shift, shift_parameters) \
    X(TRI, 4, build_tri, tri_parameters) \
    X(DIAG, 4, build_diag, diag_parameters) \
    X(ARANGE, 4, build_arange, arange_parameters) \
    X(GROUP_NORM, 4, build_group_norm, group_norm_parameters) \
    X(OUT_PROD, 4, build_out_prod, out_prod_parameters) \
    X(SOLVE_TRI, 4, build_solve_tri, solve_tri_parameters) \
    X(ADD1, 4, build_backward, training_parameters) \
    X(IM2COL, 8, build_image_convolution, image_convolution_parameters) \
    X(IM2COL_3D, 6, build_image_convolution, image_convolution_parameters) \
    X(CONV_2D, 24, build_image_convolution, image_convolution_parameters) \
    X(CONV_3D, 8, build_image_convolution, image_convolution_parameters) \
    X(CONV_2D_DW, 8, build_image_convolution, image_convolution_parameters) \
    X(CONV_TRANSPOSE_1D, 8, build_transposed, transposed_parameters) \
    X(CONV_TRANSPOSE_2D, 8, build_transposed, transposed_parameters) \
    X(COL2IM_1D, 6, build_col2im, col2im_parameters) \
    X(IM2COL_BACK, 6, build_col2im, col2im_parameters) \
    X(POOL_1D, 6, build_pool, pool_parameters) \
    X(POOL_2D, 6, build_pool, pool_parameters) \
    X(POOL_2D_BACK, 6, build_pool, pool_parameters) \
    X(UPSCALE, 12, build_upscale, upscale_parameters) \
    X(TIMESTEP_EMBEDDING, 3, build_timestep_embedding, timestep_parameters) \
    X(SILU_BACK, 4, build_backward, training_parameters) \
    X(RMS_NORM_BACK, 4, build_backward, training_parameters) \
    X(SOFT_MAX_BACK, 4, build_backward, training_parameters) \
    X(REPEAT_BACK, 4, build_backward, training_parameters) \
    X(CROSS_ENTROPY_LOSS, 4, build_backward, training_parameters) \
    X(CROSS_ENTROPY_LOSS_BACK, 4, build_backward, training_parameters) \
    X(COUNT_EQUAL, 4, build_backward, training_parameters) \
    X(GET_ROWS_BACK, 4, build_get_rows_back, get_rows_back_parameters) \
    X(OPT_STEP_SGD, 4, build_optimiser_step, training_parameters) \
    X(OPT_STEP_ADAMW, 4, build_optimiser_step, training_parameters) \
    /* end of the ops */

#define FUSED_FAMILIES(X) \
    X(FUSED_NORM_MATMUL, 4, build_norm_matmul, norm_matmul_parameters) \
    X(FUSED_GLU_MATMUL, 4, build_glu_matmul, glu_matmul_parameters) \
    X(FUSED_MATMUL_BIAS, 4, build_matmul_bias, matmul_bias_parameters) \
    X(FUSED_ROUTER, 4, build_router, router_parameters) \
    X(FUSED_MOE, 8, build_moe, moe_parameters) \
    X(FUSED_ROPE_CACHE, 4, build_rope_cache, rope_cache_parameters) \
    X(FUSED_DELTA_NET, 4, build_delta_layer, delta_layer_parameters) \
    X(FUSED_HC_SITE, 4, build_hc_site, hc_site_parameters) \
    X(FUSED_POOLING, 4, build_pooling, pooling_parameters) \
    X(FUSED_CONVOLUTION, 6, build_image_convolution, image_convolution_parameters) \
    /* end of the groups */
// clang-format on

#define DECLARE_FAMILY(op, count, builder, parameters) \
    family_builder builder;                            \
    extern const struct parameter parameters[];
OP_FAMILIES(DECLARE_FAMILY) // NOLINT(readability-redundant-declaration): ops share builders
FUSED_FAMILIES(DECLARE_FAMILY)

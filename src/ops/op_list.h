// Every op that Scoria implements, with its planner.
#pragma once

// clang-format off
#define OPS(X) \
    X(ADD, plan_binary) \
    X(SUB, plan_binary) \
    X(MUL, plan_binary) \
    X(DIV, plan_binary) \
    X(UNARY, plan_unary) \
    X(SCALE, plan_unary) \
    X(CLAMP, plan_unary) \
    X(SQR, plan_unary) \
    X(SQRT, plan_unary) \
    X(LOG, plan_unary) \
    X(SIN, plan_unary) \
    X(COS, plan_unary) \
    X(LEAKY_RELU, plan_unary) \
    X(FILL, plan_unary) \
    X(GLU, plan_glu) \
    X(NORM, plan_norm) \
    X(RMS_NORM, plan_norm) \
    X(L2_NORM, plan_norm) \
    X(CPY, plan_copy) \
    X(CONT, plan_copy) \
    X(DUP, plan_copy) \
    X(REPEAT, plan_repeat) \
    X(CONCAT, plan_concat) \
    X(SET_ROWS, plan_set_rows) \
    X(ROPE, plan_rope) \
    X(ROPE_BACK, plan_rope) \
    X(SOFT_MAX, plan_soft_max) \
    X(GATED_DELTA_NET, plan_gated_delta_net) \
    X(SSM_CONV, plan_ssm_conv) \
    X(ACC, plan_acc) \
    X(SET, plan_set) \
    X(GET_ROWS, plan_get_rows) \
    X(MUL_MAT, plan_mul_mat) \
    X(MUL_MAT_ID, plan_mul_mat) \
    X(ARGSORT, plan_argsort) \
    X(TOP_K, plan_top_k) \
    X(SUM_ROWS, plan_sum) \
    X(MEAN, plan_sum) \
    X(SUM, plan_sum) \
    X(ADD_ID, plan_add_id) \
    X(FLASH_ATTN_EXT, plan_attention) \
    /* end of the ops */
// clang-format on

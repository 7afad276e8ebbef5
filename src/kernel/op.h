// ggml's ops, under numbers of our own. A version of ggml may number them otherwise, so they are matched by
// name.
#pragma once

#include <stdbool.h>

#include "ggml.h"

// clang-format off
#define OP_NAMES(X) \
    X(NONE) X(VIEW) X(RESHAPE) X(PERMUTE) X(TRANSPOSE) \
    X(DUP) X(CONT) X(CPY) X(REPEAT) X(REPEAT_BACK) X(CONCAT) \
    X(ADD) X(ADD1) X(ADD_ID) X(SUB) X(MUL) X(DIV) X(SQR) X(SQRT) X(LOG) X(SIN) X(COS) \
    X(SCALE) X(CLAMP) X(LEAKY_RELU) X(FILL) X(SILU_BACK) X(UNARY) X(GLU) X(ACC) X(SET) \
    X(SUM) X(SUM_ROWS) X(CUMSUM) X(MEAN) X(ARGMAX) X(COUNT_EQUAL) \
    X(NORM) X(RMS_NORM) X(RMS_NORM_BACK) X(GROUP_NORM) X(L2_NORM) \
    X(MUL_MAT) X(MUL_MAT_ID) X(OUT_PROD) X(SOLVE_TRI) X(GET_ROWS) X(GET_ROWS_BACK) X(SET_ROWS) \
    X(DIAG) X(DIAG_MASK_INF) X(DIAG_MASK_ZERO) X(TRI) X(SOFT_MAX) X(SOFT_MAX_BACK) X(ROPE) X(ROPE_BACK) \
    X(IM2COL) X(IM2COL_BACK) X(IM2COL_3D) X(COL2IM_1D) \
    X(CONV_2D) X(CONV_2D_DW) X(CONV_3D) X(CONV_TRANSPOSE_1D) X(CONV_TRANSPOSE_2D) \
    X(POOL_1D) X(POOL_2D) X(POOL_2D_BACK) X(UPSCALE) \
    X(PAD) X(PAD_REFLECT_1D) X(ROLL) X(ARANGE) X(TIMESTEP_EMBEDDING) X(ARGSORT) X(TOP_K) X(TOP_K_MASK) \
    X(FLASH_ATTN_EXT) X(FLASH_ATTN_BACK) X(LIGHTNING_INDEXER) \
    X(SSM_CONV) X(SSM_SCAN) X(RWKV_WKV6) X(RWKV_WKV7) X(GATED_LINEAR_ATTN) X(GATED_DELTA_NET) \
    X(DSV4_HC_COMB) X(DSV4_HC_PRE) X(DSV4_HC_POST) X(WIN_PART) X(WIN_UNPART) X(GET_REL_POS) X(ADD_REL_POS) \
    X(MAP_CUSTOM1) X(MAP_CUSTOM2) X(MAP_CUSTOM3) X(CUSTOM) \
    X(CROSS_ENTROPY_LOSS) X(CROSS_ENTROPY_LOSS_BACK) X(OPT_STEP_ADAMW) X(OPT_STEP_SGD)
// clang-format on

#define OP_ENUMERATOR(name) OP_##name,
enum op { OP_UNKNOWN, OP_NAMES(OP_ENUMERATOR) OP_COUNT };

// The values of ggml's precision words.
enum precision {
    PRECISION_DEFAULT = 0,
    PRECISION_F32 = 10,
    PRECISION_BF16 = 15,
    PRECISION_F16 = 20,
    PRECISION_Q8 = 30,
    PRECISION_Q4 = 40,
};

// The values of a pooling's first word.
enum pooling { POOLING_MAX, POOLING_AVG };

// As ggml_op_name spells it.
const char *op_name(enum op op);
enum op op_named(const char *name);
// By the names that the running ggml gives its numbers. op_number is -1 for an op that it lacks.
enum op tensor_op(const struct ggml_tensor *tensor);
int op_number(enum op op);

// Whether a tensor with this op computes nothing: a leaf or a view.
static inline bool op_is_idle(enum op op) {
    return op >= OP_NONE && op <= OP_TRANSPOSE;
}

// AdamW writes its two moments as well as its result.
static inline bool op_writes_source(enum op op, int slot) {
    return op == OP_OPT_STEP_ADAMW && (slot == 2 || slot == 3);
}

#include "plugin/modes.h"

#define MAX_ENUMERATED 3
#define BIT(value) (1ULL << (value))
#define BELOW(count) (BIT(count) - 1)

#define PRECISIONS (BIT(GGML_PREC_UNDEFINED) | BIT(GGML_PREC_F32) | BIT(GGML_PREC_BF16) | BIT(GGML_PREC_F16))
#define INPUT_PRECISIONS (PRECISIONS | BIT(GGML_PREC_Q8) | BIT(GGML_PREC_Q4))
#define ROPE_MODES                                                                       \
    (BIT(GGML_ROPE_TYPE_NORMAL) | BIT(GGML_ROPE_TYPE_NEOX) | BIT(GGML_ROPE_TYPE_MROPE) | \
     BIT(GGML_ROPE_TYPE_VISION) | BIT(GGML_ROPE_TYPE_IMROPE))
#define SCALE_FLAGS (GGML_SCALE_FLAG_ALIGN_CORNERS | GGML_SCALE_FLAG_ANTIALIAS)

// A word that holds one of a few values, and perhaps flags above them.
struct enumerated_word {
    int word;
    uint64_t values; // a bit for each
    uint32_t flags;
};

// An op uses its first `sources` slots and its first `words` words.
struct op_modes {
    bool is_defined;
    int sources, words;
    struct enumerated_word enumerated[MAX_ENUMERATED];
};

#define OP(name, ...) [GGML_OP_##name] = {true, __VA_ARGS__},
#define CUSTOM_WORDS 6 // a function, a number of tasks and a pointer

// clang-format off
static const struct op_modes modes[GGML_OP_COUNT] = {
    OP(DUP, 1) OP(CONT, 1) OP(CPY, 2) OP(REPEAT, 1) OP(REPEAT_BACK, 1) OP(CONCAT, 2, 1, {{0, BELOW(GGML_MAX_DIMS)}})
    OP(ADD, 2) OP(ADD1, 2) OP(ADD_ID, 3) OP(SUB, 2) OP(MUL, 2) OP(DIV, 2)
    OP(SQR, 1) OP(SQRT, 1) OP(LOG, 1) OP(SIN, 1) OP(COS, 1)
    OP(SCALE, 1, 2) OP(CLAMP, 1, 2) OP(LEAKY_RELU, 1, 1) OP(FILL, 1, 1) OP(SILU_BACK, 2)
    OP(UNARY, 1, 5, {{0, BELOW(GGML_UNARY_OP_COUNT)}})
    OP(GLU, 2, 4, {{0, BELOW(GGML_GLU_OP_COUNT)}, {1, BELOW(2)}})
    OP(ACC, 2, 5, {{4, BELOW(2)}}) OP(SET, 2, 5, {{4, BELOW(2)}})
    OP(SUM, 1) OP(SUM_ROWS, 1) OP(CUMSUM, 1) OP(MEAN, 1) OP(ARGMAX, 1) OP(COUNT_EQUAL, 2)
    OP(NORM, 1, 1) OP(RMS_NORM, 1, 1) OP(RMS_NORM_BACK, 2, 1) OP(GROUP_NORM, 1, 2) OP(L2_NORM, 1, 1)
    OP(MUL_MAT, 2, 4, {{0, PRECISIONS}, {1, BELOW(2)}, {3, INPUT_PRECISIONS}})
    OP(MUL_MAT_ID, 3, 4, {{0, PRECISIONS}, {1, BELOW(1)}, {3, INPUT_PRECISIONS}})
    OP(OUT_PROD, 2) OP(SOLVE_TRI, 2)
    OP(GET_ROWS, 2) OP(GET_ROWS_BACK, 2) OP(SET_ROWS, 3)
    OP(DIAG, 1) OP(DIAG_MASK_INF, 1, 1) OP(DIAG_MASK_ZERO, 1, 1) OP(TRI, 1, 1, {{0, BELOW(4)}})
    OP(SOFT_MAX, 3, 2) OP(SOFT_MAX_BACK, 2, 2)
    OP(ROPE, 3, 16, {{2, ROPE_MODES}}) OP(ROPE_BACK, 3, 16, {{2, ROPE_MODES}})
    OP(IM2COL, 2, 7, {{6, BELOW(2)}}) OP(IM2COL_BACK, 2, 7, {{6, BELOW(2)}}) OP(IM2COL_3D, 2, 10) OP(COL2IM_1D, 1, 3)
    OP(CONV_2D, 2, 6) OP(CONV_2D_DW, 2, 6) OP(CONV_3D, 2, 12) OP(CONV_TRANSPOSE_1D, 2, 3) OP(CONV_TRANSPOSE_2D, 2, 1)
    OP(POOL_1D, 1, 4, {{0, BELOW(GGML_OP_POOL_COUNT)}})
    OP(POOL_2D, 1, 7, {{0, BELOW(GGML_OP_POOL_COUNT)}})
    OP(POOL_2D_BACK, 2, 7, {{0, BELOW(GGML_OP_POOL_COUNT)}})
    OP(UPSCALE, 1, 1, {{0, BELOW(GGML_SCALE_MODE_COUNT), SCALE_FLAGS}})
    OP(PAD, 1, 9, {{8, BELOW(2)}}) OP(PAD_REFLECT_1D, 1, 2) OP(ROLL, 1, 4) OP(ARANGE, 0, 3) OP(TIMESTEP_EMBEDDING, 1, 2)
    OP(ARGSORT, 1, 1, {{0, BELOW(2)}}) OP(TOP_K, 1) ON_NEWER_HOST(OP(TOP_K_MASK, 5))
    OP(FLASH_ATTN_EXT, 5 + HOST_HAS_NEWER_MODES, 5) OP(FLASH_ATTN_BACK, 4, 1) OP(LIGHTNING_INDEXER, 4)
    OP(SSM_CONV, 2) OP(SSM_SCAN, 7, 1) OP(RWKV_WKV6, 6) OP(RWKV_WKV7, 7) OP(GATED_LINEAR_ATTN, 5, 1)
    OP(GATED_DELTA_NET, 9, 2, {{1, BELOW(2)}}) // with raw gates and rows mode, which cpu_compute knows
    OP(DSV4_HC_COMB, 3, 2) OP(DSV4_HC_PRE, 2, 2 * HOST_HAS_NEWER_MODES, {{1, BELOW(2)}}) OP(DSV4_HC_POST, 4)
    OP(WIN_PART, 1, 3) OP(WIN_UNPART, 1, 1) OP(GET_REL_POS, 1) OP(ADD_REL_POS, 3, 1)
    OP(MAP_CUSTOM1, 1, CUSTOM_WORDS) OP(MAP_CUSTOM2, 2, CUSTOM_WORDS) OP(MAP_CUSTOM3, 3, CUSTOM_WORDS)
    OP(CUSTOM, GGML_MAX_SRC, CUSTOM_WORDS)
    OP(CROSS_ENTROPY_LOSS, 2) OP(CROSS_ENTROPY_LOSS_BACK, 3) OP(OPT_STEP_ADAMW, 5) OP(OPT_STEP_SGD, 3)
};
// clang-format on

bool modes_check(const struct ggml_tensor *node, struct error *reason) {
    if ((unsigned)node->op >= GGML_OP_COUNT || !modes[node->op].is_defined) {
        return error_set(reason, "op %d is unknown", (int)node->op);
    }
    const struct op_modes *op = &modes[node->op];
    for (const struct enumerated_word *word = op->enumerated; word < op->enumerated + MAX_ENUMERATED;
         word++) {
        const uint32_t value = (uint32_t)node->op_params[word->word] & ~word->flags;
        if (word->values && (value >= 64 || !(word->values & BIT(value)))) {
            return error_set(reason, "op_params word %d is %d, which selects a mode that is unknown",
                             word->word, (int)node->op_params[word->word]);
        }
    }
    const struct node defined = {node, (uint32_t)BELOW(op->sources), (uint32_t)BELOW(op->words)};
    return node_check_all_read(&defined, reason);
}

bool modes_has_parameters(enum ggml_op op) {
    return (unsigned)op < GGML_OP_COUNT && modes[op].words > 0;
}

#include "plugin/modes.h"

#include <pthread.h>

#include "abi/names.h"
#include "abi/release.h"
#include "kernel/activation.h"

_Static_assert((long)PRECISION_F32 == (long)GGML_PREC_F32, "ggml has renumbered its precisions");
_Static_assert((unsigned)POOLING_MAX == GGML_OP_POOL_MAX && (unsigned)POOLING_AVG == GGML_OP_POOL_AVG,
               "ggml has renumbered its poolings");

#define MAX_ENUMERATED 3
#define BIT(value) (1ULL << (value))
#define BELOW(count) (BIT(count) - 1)

#define PRECISIONS (BIT(PRECISION_DEFAULT) | BIT(PRECISION_F32) | BIT(PRECISION_BF16) | BIT(PRECISION_F16))
#define INPUT_PRECISIONS (PRECISIONS | BIT(PRECISION_Q8) | BIT(PRECISION_Q4))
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

#define OP(name, ...) [OP_##name] = {true, __VA_ARGS__},
#define CUSTOM_WORDS 6 // a function, a number of tasks and a pointer

// clang-format off
static struct op_modes modes[OP_COUNT] = {
    OP(DUP, 1) OP(CONT, 1) OP(CPY, 2) OP(REPEAT, 1) OP(REPEAT_BACK, 1) OP(CONCAT, 2, 1, {{0, BELOW(GGML_MAX_DIMS)}})
    OP(ADD, 2) OP(ADD1, 2) OP(ADD_ID, 3) OP(SUB, 2) OP(MUL, 2) OP(DIV, 2)
    OP(SQR, 1) OP(SQRT, 1) OP(LOG, 1) OP(SIN, 1) OP(COS, 1)
    OP(SCALE, 1, 2) OP(CLAMP, 1, 2) OP(LEAKY_RELU, 1, 1) OP(FILL, 1, 1) OP(SILU_BACK, 2)
    OP(UNARY, 1, 5)
    OP(GLU, 2, 4, {{1, BELOW(2)}})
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
    OP(ARGSORT, 1, 1, {{0, BELOW(2)}}) OP(TOP_K, 1) OP(TOP_K_MASK, 5)
    OP(FLASH_ATTN_EXT, 6, 5) OP(FLASH_ATTN_BACK, 4, 1) OP(LIGHTNING_INDEXER, 4)
    OP(SSM_CONV, 2) OP(SSM_SCAN, 7, 1) OP(RWKV_WKV6, 6) OP(RWKV_WKV7, 7) OP(GATED_LINEAR_ATTN, 5, 1)
    OP(GATED_DELTA_NET, 9, 2, {{1, BELOW(2)}}) // with raw gates and rows mode, which cpu_compute knows
    OP(DSV4_HC_COMB, 3, 2) OP(DSV4_HC_PRE, 2, 2, {{1, BELOW(2)}}) OP(DSV4_HC_POST, 4)
    OP(WIN_PART, 1, 3) OP(WIN_UNPART, 1, 1) OP(GET_REL_POS, 1) OP(ADD_REL_POS, 3, 1)
    OP(MAP_CUSTOM1, 1, CUSTOM_WORDS) OP(MAP_CUSTOM2, 2, CUSTOM_WORDS) OP(MAP_CUSTOM3, 3, CUSTOM_WORDS)
    OP(CUSTOM, GGML_MAX_SRC, CUSTOM_WORDS)
    OP(CROSS_ENTROPY_LOSS, 2) OP(CROSS_ENTROPY_LOSS_BACK, 3) OP(OPT_STEP_ADAMW, 5) OP(OPT_STEP_SGD, 3)
};
// clang-format on

struct function {
    const char *name;
    uint8_t number;
};

#define UNARY(name) {#name, ACTIVATION_##name}
static const struct function unary_functions[] = {
    UNARY(ABS),         UNARY(SGN),     UNARY(NEG),   UNARY(STEP),       UNARY(TANH),     UNARY(ELU),
    UNARY(RELU),        UNARY(SIGMOID), UNARY(GELU),  UNARY(GELU_QUICK), UNARY(SILU),     UNARY(HARDSWISH),
    UNARY(HARDSIGMOID), UNARY(EXP),     UNARY(EXPM1), UNARY(SOFTPLUS),   UNARY(GELU_ERF), UNARY(XIELU),
    UNARY(FLOOR),       UNARY(CEIL),    UNARY(ROUND), UNARY(TRUNC),
};

#define GLU(name) {#name, GLU_##name}
static const struct function glu_functions[] = {
    GLU(REGLU), GLU(GEGLU), GLU(SWIGLU), GLU(SWIGLU_OAI), GLU(GEGLU_ERF), GLU(GEGLU_QUICK), GLU(SWIGLU_CLAMP),
};

// By ggml's numbers: UNARY's, then GLU's.
static const struct function *functions[2][NAMES_MAX_COUNT];

static void match_functions(enum name_table table, const struct function *known, size_t count) {
    for (const struct function *function = known; function < known + count; function++) {
        const int number = names_find(table, function->name);
        if (number >= 0) {
            functions[table == NAMES_OF_GLU_OPS][number] = function;
        }
    }
}

// A mode exists where the function that builds it does. Without gates, HC_PRE has no scale either.
static void fit_to_release(void) {
    match_functions(NAMES_OF_UNARY_OPS, unary_functions, COUNT_OF(unary_functions));
    match_functions(NAMES_OF_GLU_OPS, glu_functions, COUNT_OF(glu_functions));
    modes[OP_FLASH_ATTN_EXT].sources -= !release_function("ggml_flash_attn_ext_rows");
    if (!release_function("ggml_dsv4_hc_pre_gated")) {
        modes[OP_DSV4_HC_PRE].words = 0;
    }
}

static const struct op_modes *modes_of(enum op op) {
    static pthread_once_t fitted = PTHREAD_ONCE_INIT;
    pthread_once(&fitted, fit_to_release);
    return &modes[op];
}

static bool has_function(enum op op) {
    return op == OP_UNARY || op == OP_GLU;
}

// NULL for any other op, and for a function that Scoria does not know.
static const struct function *function_of(const struct ggml_tensor *tensor, enum op op) {
    const uint32_t number = (uint32_t)tensor->op_params[0];
    return has_function(op) && modes_of(op) && number < NAMES_MAX_COUNT ? functions[op == OP_GLU][number]
                                                                        : NULL;
}

const char *tensor_op_name(const struct ggml_tensor *tensor) {
    const enum op op = tensor_op(tensor);
    const struct function *function = function_of(tensor, op);
    return function ? function->name : op_name(op);
}

static bool check_type(const struct ggml_tensor *tensor, struct error *reason) {
    return !tensor || (names_at(NAMES_OF_TYPES, (int)tensor->type) && ggml_type_size(tensor->type) > 0) ||
           error_set(reason, "tensor type %d is unknown", (int)tensor->type);
}

static bool check_sources(const struct ggml_tensor *node, const struct op_modes *op, struct error *reason) {
    bool ok = check_type(node, reason);
    for (int slot = 0; ok && slot < GGML_MAX_SRC; slot++) {
        ok = slot < op->sources
                 ? check_type(node->src[slot], reason)
                 : !node->src[slot] ||
                       error_set(reason, "source %d is set, which selects a mode that is unknown", slot);
    }
    return ok;
}

static bool decline_word(const struct ggml_tensor *node, int word, struct error *reason) {
    return error_set(reason, "op_params word %d is %d, which selects a mode that is unknown", word,
                     (int)node->op_params[word]);
}

static bool check_words(const struct ggml_tensor *node, const struct op_modes *op, struct error *reason) {
    for (const struct enumerated_word *word = op->enumerated; word < op->enumerated + MAX_ENUMERATED;
         word++) {
        const uint32_t value = (uint32_t)node->op_params[word->word] & ~word->flags;
        if (word->values && (value >= 64 || !(word->values & BIT(value)))) {
            return decline_word(node, word->word, reason);
        }
    }
    for (int word = op->words; word < (int)COUNT_OF(node->op_params); word++) {
        if (node->op_params[word]) {
            return error_set(reason, "op_params word %d is set, which selects a mode that is unknown", word);
        }
    }
    return true;
}

bool modes_check(const struct ggml_tensor *node, struct error *reason) {
    const enum op op = tensor_op(node);
    const struct op_modes *defined = modes_of(op);
    if (!defined->is_defined) {
        return error_set(reason, "op %d is unknown", (int)node->op);
    }
    return check_sources(node, defined, reason) &&
           (!has_function(op) || function_of(node, op) || decline_word(node, 0, reason)) &&
           check_words(node, defined, reason);
}

bool modes_has_parameters(enum op op) {
    return modes_of(op)->words > 0;
}

void modes_translate(const struct ggml_tensor *tensor, struct node *node) {
    memcpy(node->words, tensor->op_params, sizeof node->words);
    if (has_function(node->op)) {
        node->words[0] = function_of(tensor, node->op)->number;
    } else if (node->op == OP_DSV4_HC_PRE && !modes_has_parameters(node->op)) {
        memcpy(&node->words[0], &(float){1}, sizeof(float));
    }
}

// A size or a factor counts only as 0, 1 or anything else.
static uint64_t class_of(int32_t word) {
    float factor = 0;
    memcpy(&factor, &word, sizeof factor);
    return word == 0 ? 0 : word == 1 || factor == 1 ? 1 : 2;
}

uint64_t modes_hash(const struct node *node) {
    const struct op_modes *defined = modes_of(node->op);
    uint64_t shape = 0, hash = hash_mix(0, node->op);
    for (int word = 0; word < defined->words; word++) {
        shape = 3 * shape + class_of(node->words[word]);
    }
    for (int slot = 0; slot < defined->sources; slot++) {
        shape = 2 * shape + (node->sources[slot] != NULL);
    }
    for (int i = 0; i < MAX_ENUMERATED && defined->enumerated[i].values; i++) {
        hash = hash_mix(hash, (uint32_t)node->words[defined->enumerated[i].word]);
    }
    // Only the gates' shape tells KDA from the plain delta net, and Mamba from Mamba-2.
    const bool is_gated = (node->op == OP_GATED_DELTA_NET || node->op == OP_SSM_SCAN) && node->sources[3];
    const uint64_t form =
        has_function(node->op) ? (uint64_t)node->words[0] : is_gated && node->sources[3]->ne[0] > 1;
    return hash_mix(hash_mix(hash, form), shape);
}

// MUL_MAT and MUL_MAT_ID, alone and with a prologue and an epilogue.
#include "kernel/element.h"
#include "kernel/match.h"
#include "ops/matmul/kernels.h"
#include "ops/table.h"

// A converted column is then smaller than 4 GiB.
#define MAX_K (1 << 29)

enum { WORD_SUM_PRECISION = 0, WORD_HINT = 1, WORD_INPUT_PRECISION = 3 };

static bool read_precision(struct builder *builder, struct node *node, enum input_type *least_precision) {
    const int32_t sums = node_word(node, WORD_SUM_PRECISION); // always met, since sums are f32
    if (sums != PRECISION_DEFAULT && sums != PRECISION_F32 && sums != PRECISION_BF16 &&
        sums != PRECISION_F16) {
        return builder_decline_mode(builder, "accumulator precision", sums);
    }
    const int32_t input = node_word(node, WORD_INPUT_PRECISION);
    switch (input) {
    case PRECISION_F32: *least_precision = INPUT_F32; return true;
    case PRECISION_BF16: // f16 input is scaled, which gives it the range
    case PRECISION_F16: *least_precision = INPUT_F16; return true;
    case PRECISION_DEFAULT:
    case PRECISION_Q8:
    case PRECISION_Q4: *least_precision = INPUT_INT8; return true;
    default: return builder_decline_mode(builder, "input precision", input);
    }
}

bool matmul_read(struct builder *builder, struct node *node, struct matmul *matmul) {
    *matmul = (struct matmul){
        .weights = node_source(node, 0), .input = node_source(node, 1), .result = node->result};
    matmul->prologue = prologue_plain(matmul->input);
    if (node->op == OP_MUL_MAT_ID) {
        matmul->ids = node_source(node, 2);
        if (!builder_require_type(builder, matmul->ids, GGML_TYPE_I32, "the expert list")) {
            return false;
        }
        if (value_bytes(matmul->ids) > UINT32_MAX) {
            return builder_decline(builder, "the expert list spans 4 GiB or more");
        }
    } else {
        const int32_t hint = node_word(node, WORD_HINT);
        if (hint != GGML_HINT_NONE && hint != GGML_HINT_SRC0_IS_HADAMARD) {
            return builder_decline_mode(builder, "hint", hint);
        }
        matmul->is_hadamard = hint == GGML_HINT_SRC0_IS_HADAMARD;
    }
    if (matmul->weights->ne[0] >= MAX_K) {
        return builder_decline(builder, "a row of the weights has 2^29 or more elements");
    }
    if (value_is_empty(matmul->weights) || !value_is_contiguous(matmul->result)) {
        return builder_decline(builder, "the weights are empty, or the result is not contiguous");
    }
    return weights_format(builder, matmul->weights, &matmul->format) &&
           builder_require_float(builder, matmul->input, "the input") &&
           builder_require_type(builder, matmul->result, GGML_TYPE_F32, "the result") &&
           read_precision(builder, node, &matmul->least_precision);
}

// For one token whose ids are the start of ARGSORT(logits), or of ARGSORT(SOFT_MAX or SIGMOID(logits)).
// Rounding can make two scores equal where their logits differ, so in the second case `logits` is set only if
// the router's fusion computes the ids, since that ranks by the logits too.
static bool recompute_ranking(struct builder *builder, const struct matmul *matmul,
                              const struct value **logits) {
    const struct value *ids = matmul->ids;
    struct node *sort = match_recompute(builder, viewed_producer_of(ids, OP_ARGSORT));
    if (!sort || node_word(sort, 0) != GGML_SORT_ORDER_DESC || ids->offset != sort->result->offset ||
        !value_is_vector(ids) || ids->nb[0] != sizeof(int32_t) || matmul->input->ne[1] != 1) {
        return false;
    }
    const struct value *ranked = node_source(sort, 0);
    struct node *score = producer_of(ranked, OP_SOFT_MAX), *unary = producer_of(ranked, OP_UNARY);
    score = unary && unary->words[0] == ACTIVATION_SIGMOID ? unary : score;
    if (score) {
        if (!match_recompute(builder, score) ||
            (score == unary ? node_word(score, 0) != ACTIVATION_SIGMOID : node_float(score, 0) != 1)) {
            return false;
        }
        ranked = node_source(score, 0);
    } else if (unary || producer_of(ranked, OP_SQRT) ||
               (producer_of(ranked, OP_ADD) && value_has_one_reader(ranked))) {
        return false; // the router keeps such scores in registers, which is worth more
    }
    *logits = !score || match_are_fused(builder, sort, score) ? ranked : NULL;
    return ranked->type == GGML_TYPE_F32 && value_is_vector(ranked) && value_is_contiguous(ranked) &&
           ranked->ne[0] == matmul->weights->ne[2] && ids->ne[0] <= ranked->ne[0];
}

// The Hadamard transform has a kernel of its own, which is faster than anything that fusion could save.
static bool is_matmul(const struct value *value) {
    const struct node *dense = reshaped_producer_of(value, OP_MUL_MAT);
    return dense ? dense->words[WORD_HINT] != GGML_HINT_SRC0_IS_HADAMARD
                 : reshaped_producer_of(value, OP_MUL_MAT_ID) != NULL;
}

// In W x + x, the prologue may not elide x.
static bool operands_exist(const struct builder *builder, const struct matmul *matmul) {
    const struct value *slot_weights = matmul->epilogue.slot_weights;
    return !match_holds(builder, matmul->weights->producer) &&
           !(slot_weights && match_holds(builder, slot_weights->producer)) &&
           chain_operands_exist(builder, &matmul->epilogue.chain);
}

bool matmul_take(struct builder *builder, const struct value *value, const struct epilogue *epilogue,
                 struct matmul *matmul) {
    struct chain_path path;
    if (!chain_find(value, &(struct chain_search){is_matmul, chain_can_elide}, &path) ||
        !value_is_contiguous(value)) {
        return false;
    }
    struct node *node = match_take(builder, path.origin->producer);
    if (!node || !matmul_read(builder, node, matmul)) {
        return false;
    }
    matmul->result = value;
    matmul->epilogue = *epilogue;
    const struct chain_site site = {matmul->weights->ne[1], false, matmul->ids, matmul->weights->ne[2]};
    if (!chain_prepend(builder, &path, &site, &matmul->epilogue.chain) || !epilogue_fits(&matmul->epilogue) ||
        !operands_exist(builder, matmul)) {
        return false;
    }
    struct mark mark = match_mark(builder);
    const struct prologue prologue = prologue_match(builder, matmul->input);
    if (match_commit(builder, &mark, operands_exist(builder, matmul))) {
        matmul->prologue = prologue;
    }
    mark = match_mark(builder);
    const struct value *logits = NULL;
    if (matmul->ids && match_commit(builder, &mark, recompute_ranking(builder, matmul, &logits))) {
        matmul->logits = logits;
    }
    return true;
}

uint64_t matmul_tokens(const struct matmul *matmul) {
    const int64_t *matrices = matmul->weights->ne;
    const int64_t *columns = matmul->input->ne;
    if (matmul->ids) {
        return (uint64_t)columns[2];
    }
    const bool one_matrix = matrices[2] * matrices[3] == 1;
    return (uint64_t)(columns[1] * (columns[2] / matrices[2]) * (one_matrix ? columns[3] : 1));
}

bool lower_mul_mat(struct builder *builder, struct node *node) {
    struct matmul matmul;
    if (!matmul_read(builder, node, &matmul)) {
        return false;
    }
    if (!matmul.is_hadamard || !hadamard_emit(builder, &matmul)) {
        matmul_lower(builder, &matmul);
    }
    return true;
}

// The root is the matmul, or the last step of its epilogue. Rules are matched from the graph's end, so a GLU
// has by now gone to the prologue of the matmul after it; as a step here it would make `up` wait for `gate`.
bool fuse_matmul(struct builder *builder, struct node *root) {
    struct matmul matmul;
    if (!matmul_take(builder, root->result, &(struct epilogue){0}, &matmul)) {
        return false;
    }
    matmul_lower(builder, &matmul);
    return true;
}

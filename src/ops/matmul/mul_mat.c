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

// An ADD of one bias for each expert, which only the ranking reads.
static struct node *biasing_of(const struct value *ranked) {
    struct node *add = producer_of(ranked, OP_ADD);
    const struct value *biases = add ? add->sources[1] : NULL;
    return biases && value_has_one_reader(ranked) && biases->type == GGML_TYPE_F32 &&
                   value_is_vector(biases) && value_is_contiguous(biases) && biases->ne[0] == ranked->ne[0]
               ? add
               : NULL;
}

// Scores that rise with their logits are ranked by those. Rounding can make two scores equal where their
// logits differ, so that holds only if the router's fusion computes the ids, since it ranks by the logits
// too.
static bool recompute_scoring(struct builder *builder, const struct node *sort, struct node *scoring,
                              struct matmul *matmul) {
    if (!match_recompute(builder, scoring) ||
        (scoring->op == OP_UNARY ? node_word(scoring, 0) != ACTIVATION_SIGMOID
                                 : node_float(scoring, 0) != 1)) {
        return false;
    }
    const struct value *logits = node_source(scoring, 0);
    matmul->scores = match_are_fused(builder, sort, scoring) ? logits : NULL;
    return logits->type == GGML_TYPE_F32 && value_is_contiguous(logits);
}

// For a few tokens whose ids are the start of each row of ARGSORT(scores), ARGSORT(scores + biases), or
// ARGSORT(SOFT_MAX or SIGMOID(logits)).
static bool recompute_ranking(struct builder *builder, struct matmul *matmul) {
    const struct value *ids = matmul->ids;
    struct node *sort = match_recompute(builder, viewed_producer_of(ids, OP_ARGSORT));
    if (!sort || node_word(sort, 0) != GGML_SORT_ORDER_DESC) {
        return false;
    }
    const struct value *ranked = node_source(sort, 0);
    if (ids->offset != sort->result->offset || ids->nb[0] != sizeof(int32_t) || ids->ne[0] > ranked->ne[0] ||
        (ids->ne[1] > 1 && ids->nb[1] != sort->result->nb[1]) || ids->ne[1] > MAX_FIXED_TOKENS ||
        !value_is_matrix(ranked) || ranked->ne[0] != matmul->weights->ne[2] || matmul->input->ne[1] != 1) {
        return false;
    }
    struct node *unary = producer_of(ranked, OP_UNARY), *soft_max = producer_of(ranked, OP_SOFT_MAX);
    if (soft_max || (unary && unary->words[0] == ACTIVATION_SIGMOID)) {
        return recompute_scoring(builder, sort, soft_max ? soft_max : unary, matmul);
    }
    struct node *add = match_recompute(builder, biasing_of(ranked));
    matmul->scores = add ? node_source(add, 0) : ranked;
    matmul->biases = add ? node_source(add, 1) : NULL;
    return matmul->scores->type == GGML_TYPE_F32 && value_is_contiguous(matmul->scores);
}

// The Hadamard transform has a kernel of its own, which is faster than anything that fusion could save.
bool value_is_from_matmul(const struct value *value) {
    const struct node *dense = reshaped_producer_of(value, OP_MUL_MAT);
    return dense ? dense->words[WORD_HINT] != GGML_HINT_SRC0_IS_HADAMARD
                 : reshaped_producer_of(value, OP_MUL_MAT_ID) != NULL;
}

// In W x + x, the prologue may not elide x.
static bool operands_exist(const struct builder *builder, const struct matmul *matmul) {
    const struct epilogue *epilogue = &matmul->epilogue;
    return !match_holds(builder, matmul->weights->producer) &&
           !(epilogue->slot_weights && match_holds(builder, epilogue->slot_weights->producer)) &&
           !(epilogue->gate.weights && match_holds(builder, epilogue->gate.weights->producer)) &&
           chain_operands_exist(builder, &epilogue->chain) &&
           chain_operands_exist(builder, &epilogue->gate.chain);
}

bool matmul_take_with_chain(struct builder *builder, const struct value *value,
                            const struct epilogue *epilogue, struct matmul *matmul) {
    struct chain_path path;
    if (!chain_find(value, &(struct chain_search){value_is_from_matmul, chain_can_elide}, &path) ||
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
    return chain_prepend(builder, &path, &site, &matmul->epilogue.chain) &&
           epilogue_fits(&matmul->epilogue) && operands_exist(builder, matmul);
}

bool matmul_take(struct builder *builder, const struct value *value, const struct epilogue *epilogue,
                 struct matmul *matmul) {
    if (!matmul_take_with_chain(builder, value, epilogue, matmul)) {
        return false;
    }
    struct mark mark = match_mark(builder);
    const struct prologue prologue = prologue_match(builder, matmul->input);
    if (match_commit(builder, &mark, operands_exist(builder, matmul))) {
        matmul->prologue = prologue;
    }
    mark = match_mark(builder);
    if (!matmul->ids || !match_commit(builder, &mark, recompute_ranking(builder, matmul))) {
        matmul->scores = matmul->biases = NULL;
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

// The root is the matmul, or the last step of its epilogue. A GLU is no step, since it would make `up` wait
// for `gate`.
bool fuse_matmul(struct builder *builder, struct node *root) {
    struct matmul matmul;
    if (!matmul_take(builder, root->result, &(struct epilogue){0}, &matmul)) {
        return false;
    }
    matmul_lower(builder, &matmul);
    return true;
}

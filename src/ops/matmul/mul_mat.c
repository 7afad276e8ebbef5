// MUL_MAT and MUL_MAT_ID, alone and fused with the GLU before them and the ADD after them.
#include "kernel/element.h"
#include "kernel/match.h"
#include "ops/matmul/problem.h"
#include "ops/table.h"

enum { WORD_SUM_PRECISION = 0, WORD_HINT = 1, WORD_INPUT_PRECISION = 3 };

static bool read_precision(struct builder *builder, struct node *node, enum narrowing *narrowing) {
    const int32_t sums = node_word(node, WORD_SUM_PRECISION); // always met, since sums are f32
    if (sums != PRECISION_DEFAULT && sums != PRECISION_F32 && sums != PRECISION_BF16 &&
        sums != PRECISION_F16) {
        return builder_decline_mode(builder, "accumulator precision", sums);
    }
    const int32_t input = node_word(node, WORD_INPUT_PRECISION);
    switch (input) {
    case PRECISION_F32: *narrowing = NARROW_NEVER; return true;
    case PRECISION_BF16: // halves are scaled, which gives them the range
    case PRECISION_F16: *narrowing = NARROW_TO_HALVES; return true;
    case PRECISION_DEFAULT:
    case PRECISION_Q8:
    case PRECISION_Q4: *narrowing = NARROW_TO_BYTES; return true;
    default: return builder_decline_mode(builder, "input precision", input);
    }
}

// For one token, whose ids are the first of a ranking of all the experts.
static const struct value *find_logits(const struct builder *builder, const struct problem *problem) {
    const struct value *ids = problem->ids;
    const struct note *note = note_find(builder, NOTE_RANKING, ids);
    const bool fits = note && ids->data == note->result->data && value_is_vector(ids) &&
                      ids->nb[0] == sizeof(int32_t) && note->logits->ne[0] == problem->weights->ne[2] &&
                      ids->ne[0] <= note->logits->ne[0];
    return fits ? note->logits : NULL;
}

bool problem_read(struct builder *builder, struct node *node, struct problem *problem) {
    *problem = (struct problem){
        .weights = node_source(node, 0), .input = node_source(node, 1), .result = node->result};
    problem->feed = feed_from_notes(builder, problem->input);
    if (node->op == OP_MUL_MAT_ID) {
        problem->ids = node_source(node, 2);
        if (!builder_require_type(builder, problem->ids, GGML_TYPE_I32, "the expert list")) {
            return false;
        }
        problem->logits = find_logits(builder, problem);
    } else {
        const int32_t hint = node_word(node, WORD_HINT);
        if (hint != GGML_HINT_NONE && hint != GGML_HINT_SRC0_IS_HADAMARD) {
            return builder_decline_mode(builder, "hint", hint);
        }
        problem->is_hadamard = hint == GGML_HINT_SRC0_IS_HADAMARD;
    }
    if (value_is_empty(problem->weights) || !value_is_contiguous(problem->result)) {
        return builder_decline(builder, "the weights are empty, or the result is not contiguous");
    }
    return weights_format(builder, problem->weights, &problem->format) &&
           builder_require_float(builder, problem->input, "the input") &&
           builder_require_type(builder, problem->result, GGML_TYPE_F32, "the result") &&
           read_precision(builder, node, &problem->narrowing);
}

uint64_t problem_tokens(const struct problem *problem) {
    const int64_t *matrices = problem->weights->ne;
    const int64_t *columns = problem->input->ne;
    if (problem->ids) {
        return (uint64_t)columns[2];
    }
    const bool one_matrix = matrices[2] * matrices[3] == 1;
    return (uint64_t)(columns[1] * (columns[2] / matrices[2]) * (one_matrix ? columns[3] : 1));
}

static bool emit(struct builder *builder, const struct problem *problem) {
    const struct method method = method_choose(builder, problem);
    problem_emit(builder, problem, &method);
    return true;
}

bool lower_mul_mat(struct builder *builder, struct node *node) {
    struct problem problem;
    return problem_read(builder, node, &problem) &&
           ((problem.is_hadamard && hadamard_emit(builder, &problem)) || emit(builder, &problem));
}

bool problem_absorb_gate(struct builder *builder, struct problem *problem) {
    problem->input_is_elided = true;
    return feed_absorb_gate(builder, problem->input, &problem->feed);
}

bool fuse_glu_product(struct builder *builder, struct node *node) {
    struct problem problem;
    return problem_read(builder, node, &problem) && problem_absorb_gate(builder, &problem) &&
           emit(builder, &problem);
}

// A residual or a bias, on either side of the ADD.
static bool absorb_summand(struct builder *builder, struct node *add, struct problem *problem) {
    const struct value *sum = add->result;
    for (int side = 0; side < 2; side++) {
        const struct value *addend = node_source(add, 1 - side);
        struct node *product = match_take(builder, reshaped_producer_of(node_source(add, side), OP_MUL_MAT));
        if (!product) {
            continue;
        }
        const bool fits = problem_read(builder, product, problem) && sum->type == GGML_TYPE_F32 &&
                          addend->type == GGML_TYPE_F32 && value_is_contiguous(sum) &&
                          value_is_contiguous(addend) && addend != node_source(add, side) &&
                          same_shape(node_source(add, side), sum) && sum->ne[0] == product->result->ne[0] &&
                          addend->ne[0] == sum->ne[0] && (value_rows(addend) == 1 || same_shape(addend, sum));
        problem->result = sum;
        problem->addend = addend;
        fusion_allow_in_place(builder, addend, sum);
        return fits;
    }
    return false;
}

bool fuse_product_add(struct builder *builder, struct node *node) {
    struct problem problem;
    return absorb_summand(builder, node, &problem) && emit(builder, &problem);
}

bool fuse_glu_product_add(struct builder *builder, struct node *node) {
    struct problem problem;
    return absorb_summand(builder, node, &problem) && problem_absorb_gate(builder, &problem) &&
           emit(builder, &problem);
}

// MUL_MAT and MUL_MAT_ID, alone and fused with the GLU before them and the ADD after them.
#include "ops/element.h"
#include "ops/fusion.h"
#include "ops/matmul/problem.h"
#include "ops/notes.h"
#include "ops/table.h"

enum { WORD_SUM_PRECISION = 0, WORD_HINT = 1, WORD_INPUT_PRECISION = 3 };

static bool read_precision(struct planner *planner, struct node *node, enum narrowing *narrowing) {
    const int32_t sums = node_word(node, WORD_SUM_PRECISION); // always met, since sums are f32
    if (sums != GGML_PREC_UNDEFINED && sums != GGML_PREC_F32 && sums != GGML_PREC_BF16 &&
        sums != GGML_PREC_F16) {
        return planner_decline_mode(planner, "accumulator precision", sums);
    }
    const int32_t input = node_word(node, WORD_INPUT_PRECISION);
    switch (input) {
    case GGML_PREC_F32: *narrowing = NARROW_NEVER; return true;
    case GGML_PREC_BF16: // halves are scaled, which gives them the range
    case GGML_PREC_F16: *narrowing = NARROW_TO_HALVES; return true;
    case GGML_PREC_UNDEFINED:
    case GGML_PREC_Q8:
    case GGML_PREC_Q4: *narrowing = NARROW_TO_BYTES; return true;
    default: return planner_decline_mode(planner, "input precision", input);
    }
}

// For one token, whose ids are the first of a ranking of all the experts.
static const struct ggml_tensor *find_logits(const struct planner *planner, const struct problem *problem) {
    const struct ggml_tensor *ids = problem->ids;
    const struct note *note = note_find(planner, NOTE_RANKING, ids);
    const bool fits = note && ids->data == note->result->data && ggml_is_vector(ids) &&
                      ids->nb[0] == sizeof(int32_t) && note->logits->ne[0] == problem->weights->ne[2] &&
                      ids->ne[0] <= note->logits->ne[0];
    return fits ? note->logits : NULL;
}

bool problem_read(struct planner *planner, struct node *node, struct problem *problem) {
    *problem = (struct problem){
        .weights = node_source(node, 0), .input = node_source(node, 1), .result = node->tensor};
    problem->feed = feed_from_notes(planner, problem->input);
    if (node->tensor->op == GGML_OP_MUL_MAT_ID) {
        problem->ids = node_source(node, 2);
        if (!planner_require_type(planner, problem->ids, GGML_TYPE_I32, "the expert list")) {
            return false;
        }
        problem->logits = find_logits(planner, problem);
    } else {
        const int32_t hint = node_word(node, WORD_HINT);
        if (hint != GGML_HINT_NONE && hint != GGML_HINT_SRC0_IS_HADAMARD) {
            return planner_decline_mode(planner, "hint", hint);
        }
        problem->is_hadamard = hint == GGML_HINT_SRC0_IS_HADAMARD;
    }
    if (ggml_is_empty(problem->weights) || !ggml_is_contiguous(problem->result)) {
        return planner_decline(planner, "the weights are empty, or the result is not contiguous");
    }
    return weights_format(planner, problem->weights, &problem->format) &&
           planner_require_float(planner, problem->input, "the input") &&
           planner_require_type(planner, problem->result, GGML_TYPE_F32, "the result") &&
           read_precision(planner, node, &problem->narrowing);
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

static bool emit(struct planner *planner, const struct problem *problem) {
    const struct method method = method_choose(planner, problem);
    problem_emit(planner, problem, &method);
    return true;
}

bool plan_mul_mat(struct planner *planner, struct node *node) {
    struct problem problem;
    return problem_read(planner, node, &problem) &&
           ((problem.is_hadamard && hadamard_emit(planner, &problem)) || emit(planner, &problem));
}

bool problem_absorb_gate(struct planner *planner, struct problem *problem) {
    problem->input_is_elided = true;
    return feed_absorb_gate(planner, problem->input, &problem->feed);
}

bool fuse_glu_product(struct planner *planner, struct node *node) {
    struct problem problem;
    return problem_read(planner, node, &problem) && problem_absorb_gate(planner, &problem) &&
           emit(planner, &problem);
}

// A residual or a bias, on either side of the ADD.
static bool absorb_summand(struct planner *planner, struct node *add, struct problem *problem) {
    const struct ggml_tensor *sum = add->tensor;
    for (int side = 0; side < 2; side++) {
        const struct ggml_tensor *addend = node_source(add, 1 - side);
        struct node *product =
            fusion_absorb_reshaped_producer(planner, node_source(add, side), GGML_OP_MUL_MAT);
        if (!product) {
            continue;
        }
        const bool fits = problem_read(planner, product, problem) && sum->type == GGML_TYPE_F32 &&
                          addend->type == GGML_TYPE_F32 && ggml_is_contiguous(sum) &&
                          ggml_is_contiguous(addend) && addend != node_source(add, side) &&
                          ggml_are_same_shape(node_source(add, side), sum) &&
                          sum->ne[0] == product->tensor->ne[0] && addend->ne[0] == sum->ne[0] &&
                          (ggml_nrows(addend) == 1 || ggml_are_same_shape(addend, sum));
        problem->result = sum;
        problem->addend = addend;
        fusion_allow_in_place(planner, addend, sum);
        return fits;
    }
    return false;
}

bool fuse_product_add(struct planner *planner, struct node *node) {
    struct problem problem;
    return absorb_summand(planner, node, &problem) && emit(planner, &problem);
}

bool fuse_glu_product_add(struct planner *planner, struct node *node) {
    struct problem problem;
    return absorb_summand(planner, node, &problem) && problem_absorb_gate(planner, &problem) &&
           emit(planner, &problem);
}

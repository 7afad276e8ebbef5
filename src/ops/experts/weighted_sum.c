// The end of a mixture of experts: MUL by the weights, a VIEW of each used expert's rows, and a chain of
// ADDs. The shared expert's output and the residual may follow. With few tokens, the experts' last product
// takes all of this as its own last step.
#include "ops/experts/slot_sum.h"
#include "ops/fusion.h"
#include "ops/matmul/problem.h"
#include "ops/table.h"
#include "shaders.h"

// Absorbs `term` if it is the view [columns, tokens] of one slot of the product [columns, used, tokens].
static bool absorb_term(struct planner *planner, const struct ggml_tensor *term,
                        const struct ggml_tensor *product, int64_t slot) {
    struct node *view = fusion_absorb_producer(planner, term, GGML_OP_VIEW);
    return view && node_source(view, 0) == product && view_node_offset(view) == slot * product->nb[1] &&
           ggml_is_matrix(term) && term->ne[0] == product->ne[0] && term->ne[1] == product->ne[2] &&
           term->nb[0] == product->nb[0] && term->nb[1] == product->nb[2];
}

// Walks down from the last ADD.
static bool absorb_terms(struct planner *planner, struct node *sum, const struct ggml_tensor *product) {
    for (int64_t slot = product->ne[1] - 1; sum && slot > 0; slot--) {
        if (!absorb_term(planner, node_source(sum, 1), product, slot)) {
            return false;
        }
        if (slot == 1) {
            return absorb_term(planner, node_source(sum, 0), product, 0);
        }
        sum = fusion_absorb_producer(planner, node_source(sum, 0), GGML_OP_ADD);
    }
    return false;
}

enum part { GATE = 1, PRODUCT = 2 };

struct weighted_sum {
    const struct ggml_tensor *outputs;
    struct slot_sum slots;
    uint32_t addend_count;
};

static bool absorb_sum(struct planner *planner, struct node *node, struct weighted_sum *sum) {
    struct node *last_term = fusion_absorb_producer(planner, node_source(node, 1), GGML_OP_VIEW);
    struct node *product =
        last_term ? fusion_absorb_producer(planner, node_source(last_term, 0), GGML_OP_MUL) : NULL;
    if (!product || !absorb_terms(planner, node, product->tensor)) {
        return false;
    }
    fusion_allow_sharing(planner, product->tensor);
    const struct ggml_tensor *outputs = sum->outputs = node_source(product, 0);
    const struct ggml_tensor *weights = sum->slots.weights = node_source(product, 1);
    return outputs->type == GGML_TYPE_F32 && weights->type == GGML_TYPE_F32 && weights->ne[0] == 1 &&
           weights->ne[1] == outputs->ne[1] && weights->ne[2] == outputs->ne[2];
}

// Whether an ADD of a VIEW lies this many ADDs down, on either side.
static bool leads_to_terms(const struct ggml_tensor *tensor, uint32_t adds) { // NOLINT(misc-no-recursion)
    struct node peek = {.tensor = tensor};
    if (tensor->op != GGML_OP_ADD) {
        return false;
    }
    return adds == 0 ? node_source(&peek, 1)->op == GGML_OP_VIEW
                     : leads_to_terms(node_source(&peek, 0), adds - 1) ||
                           leads_to_terms(node_source(&peek, 1), adds - 1);
}

// *addend = MUL(rows, SIGMOID(a gate for each token)) becomes the rows.
static bool absorb_gate(struct planner *planner, const struct ggml_tensor **addend, struct slot_sum *slots) {
    struct node *product = fusion_absorb_producer(planner, *addend, GGML_OP_MUL);
    if (!product) {
        return false;
    }
    *addend = node_source(product, 0);
    slots->gates = node_source(product, 1);
    uint32_t function = ACTIVATION_IDENTITY;
    activation_absorb(planner, &slots->gates, &function);
    return function == ACTIVATION_SIGMOID && product->tensor->type == GGML_TYPE_F32 &&
           slots->gates->type == GGML_TYPE_F32 && ggml_is_contiguous(slots->gates) &&
           slots->gates->ne[0] == 1 && slots->gates->ne[1] == (*addend)->ne[1];
}

// A view of a product may be one of the terms, whose bytes are never written.
static bool addend_fits(const struct ggml_tensor *addend, const struct ggml_tensor *result) {
    return addend->type == GGML_TYPE_F32 && ggml_are_same_shape(addend, result) &&
           ggml_are_same_stride(addend, result) &&
           !(addend->view_src && addend->view_src->op == GGML_OP_MUL && tensor_is_plain_view(addend));
}

// Returns the last ADD of the terms.
static struct node *absorb_addends(struct planner *planner, struct node *node, bool gated,
                                   struct weighted_sum *sum) {
    const struct ggml_tensor *result = node->tensor;
    for (uint32_t left = sum->addend_count; node && left > 0; left--) {
        const int side = leads_to_terms(node_source(node, 0), left - 1) ? 0 : 1;
        const struct ggml_tensor *inner = node_source(node, side), *addend = node_source(node, 1 - side);
        if ((gated && left == 1 && !absorb_gate(planner, &addend, &sum->slots)) ||
            !addend_fits(addend, result) || !ggml_are_same_shape(inner, result)) {
            return NULL;
        }
        sum->slots.addends[left - 1] = addend;
        fusion_allow_in_place(planner, addend, result);
        node = fusion_absorb_producer(planner, inner, GGML_OP_ADD);
    }
    return node;
}

static void emit(struct planner *planner, const struct weighted_sum *sum, const struct ggml_tensor *result) {
    const struct slot_sum *slots = &sum->slots;
    const struct view views[] = {view_of(result), view_of(sum->outputs),
                                 view_of(slots->addends[0] ? slots->addends[0] : result),
                                 view_of(slots->addends[1] ? slots->addends[1] : result)};
    const uint32_t width = views_width(views, COUNT_OF(views));
    weighted_sum_arguments arguments = {
        .result = tensor_strided(result),
        .outputs = tensor_strided(sum->outputs),
        .weights = tensor_strided(slots->weights),
        .addends = {tensor_address(slots->addends[0]), tensor_address(slots->addends[1])},
        .gates = tensor_address(slots->gates)};
    struct dispatch dispatch = {
        .kernel = {&shader_weighted_sum,
                   .constants = {width, sum->outputs->ne[1], sum->addend_count, slots->gates != NULL}},
        WITH_ARGUMENTS(arguments),
        .reads = {tensor_range(sum->outputs), tensor_range(slots->weights), tensor_range(slots->addends[0]),
                  tensor_range(slots->addends[1]), tensor_range(slots->gates)},
        .writes = {tensor_range(result)}};
    arguments.shape = walk_elements(planner, views[0].extent, width, &dispatch);
    planner_emit(planner, &dispatch);
}

// outputs = MUL_MAT_ID(weights, GLU(...), ids)
static bool emit_with_product(struct planner *planner, struct weighted_sum sum,
                              const struct ggml_tensor *result) {
    struct node *product = fusion_absorb_producer(planner, sum.outputs, GGML_OP_MUL_MAT_ID);
    struct problem problem;
    if (!product || !problem_read(planner, product, &problem) || !problem_absorb_gate(planner, &problem) ||
        !ggml_is_contiguous(result) || !ggml_is_contiguous(sum.slots.weights) ||
        !matvec_can_sum_slots(planner, &problem)) {
        return false;
    }
    struct problem summed = problem;
    summed.result = result;
    summed.slots = sum.slots;
    struct method method = method_matvec(planner, &summed);
    if (method_is_trusted(planner, &summed, &method)) {
        problem_emit(planner, &summed, &method);
        return true;
    }
    const struct ggml_tensor outputs = planner_stand_in(planner, GGML_TYPE_F32, sum.outputs->ne);
    problem.result = sum.outputs = &outputs;
    method = method_choose(planner, &problem);
    problem_emit(planner, &problem, &method);
    emit(planner, &sum, result);
    return true;
}

static bool fuse_parts(struct planner *planner, struct node *node, uint32_t addend_count, unsigned parts) {
    struct weighted_sum sum = {.addend_count = addend_count};
    struct node *last_add = absorb_addends(planner, node, parts & GATE, &sum);
    if (!last_add || node->tensor->type != GGML_TYPE_F32 || !absorb_sum(planner, last_add, &sum)) {
        return false;
    }
    if (parts & PRODUCT) {
        return emit_with_product(planner, sum, node->tensor);
    }
    emit(planner, &sum, node->tensor);
    return true;
}

#define DEFINE_FUSION(name, addend_count, parts)               \
    bool name(struct planner *planner, struct node *node) {    \
        return fuse_parts(planner, node, addend_count, parts); \
    }

DEFINE_FUSION(fuse_experts_sum_gated_add_add, 2, PRODUCT | GATE)
DEFINE_FUSION(fuse_experts_sum_add_add, 2, PRODUCT)
DEFINE_FUSION(fuse_experts_sum_add, 1, PRODUCT)
DEFINE_FUSION(fuse_experts_sum, 0, PRODUCT)
DEFINE_FUSION(fuse_weighted_sum_gated_add_add, 2, GATE)
DEFINE_FUSION(fuse_weighted_sum_add_add, 2, 0)
DEFINE_FUSION(fuse_weighted_sum_add, 1, 0)
DEFINE_FUSION(fuse_weighted_sum, 0, 0)

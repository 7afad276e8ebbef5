// The end of a mixture of experts: MUL by the weights, a VIEW of each used expert's rows, and a chain of
// ADDs. The shared expert's output and the residual may follow. With few tokens, the experts' last product
// takes all of this as its own last step.
#include "kernel/match.h"
#include "ops/matmul/problem.h"
#include "ops/moe/slot_sum.h"
#include "ops/table.h"
#include "shaders.h"

// Absorbs `term` if it is the view [columns, tokens] of one slot of the product [columns, used, tokens].
static bool absorb_term(struct builder *builder, const struct value *term, const struct value *product,
                        int64_t slot) {
    struct node *view = match_take(builder, producer_of(term, OP_VIEW));
    return view && node_source(view, 0) == product && view_node_offset(view) == slot * product->nb[1] &&
           value_is_matrix(term) && term->ne[0] == product->ne[0] && term->ne[1] == product->ne[2] &&
           term->nb[0] == product->nb[0] && term->nb[1] == product->nb[2];
}

// Walks down from the last ADD.
static bool absorb_terms(struct builder *builder, struct node *sum, const struct value *product) {
    for (int64_t slot = product->ne[1] - 1; sum && slot > 0; slot--) {
        if (!absorb_term(builder, node_source(sum, 1), product, slot)) {
            return false;
        }
        if (slot == 1) {
            return absorb_term(builder, node_source(sum, 0), product, 0);
        }
        sum = match_take(builder, producer_of(node_source(sum, 0), OP_ADD));
    }
    return false;
}

enum part { GATE = 1, PRODUCT = 2 };

struct weighted_sum {
    const struct value *outputs;
    struct slot_sum slots;
    uint32_t addend_count;
};

static bool absorb_sum(struct builder *builder, struct node *node, struct weighted_sum *sum) {
    struct node *last_term = match_take(builder, producer_of(node_source(node, 1), OP_VIEW));
    struct node *product =
        last_term ? match_take(builder, producer_of(node_source(last_term, 0), OP_MUL)) : NULL;
    if (!product || !absorb_terms(builder, node, product->result)) {
        return false;
    }
    fusion_allow_sharing(builder, product->result);
    const struct value *outputs = sum->outputs = node_source(product, 0);
    const struct value *weights = sum->slots.weights = node_source(product, 1);
    return outputs->type == GGML_TYPE_F32 && weights->type == GGML_TYPE_F32 && weights->ne[0] == 1 &&
           weights->ne[1] == outputs->ne[1] && weights->ne[2] == outputs->ne[2];
}

// Whether an ADD of a VIEW lies this many ADDs down, on either side.
static bool leads_to_terms(const struct value *tensor, uint32_t adds) { // NOLINT(misc-no-recursion)
    struct node peek = {.tensor = tensor};
    if (tensor->op != OP_ADD) {
        return false;
    }
    return adds == 0 ? node_source(&peek, 1)->op == OP_VIEW
                     : leads_to_terms(node_source(&peek, 0), adds - 1) ||
                           leads_to_terms(node_source(&peek, 1), adds - 1);
}

// *addend = MUL(rows, SIGMOID(a gate for each token)) becomes the rows.
static bool absorb_gate(struct builder *builder, const struct value **addend, struct slot_sum *slots) {
    struct node *product = match_take(builder, producer_of(*addend, OP_MUL));
    if (!product) {
        return false;
    }
    *addend = node_source(product, 0);
    slots->gates = node_source(product, 1);
    uint32_t function = ACTIVATION_IDENTITY;
    activation_take(builder, &slots->gates, &function);
    return function == ACTIVATION_SIGMOID && product->result->type == GGML_TYPE_F32 &&
           slots->gates->type == GGML_TYPE_F32 && value_is_contiguous(slots->gates) &&
           slots->gates->ne[0] == 1 && slots->gates->ne[1] == (*addend)->ne[1];
}

// A view of a product may be one of the terms, whose bytes are never written.
static bool addend_fits(const struct value *addend, const struct value *result) {
    return addend->type == GGML_TYPE_F32 && same_shape(addend, result) && same_strides(addend, result) &&
           !(addend->view_src && addend->view_src->op == OP_MUL && tensor_is_plain_view(addend));
}

// Returns the last ADD of the terms.
static struct node *absorb_addends(struct builder *builder, struct node *node, bool gated,
                                   struct weighted_sum *sum) {
    const struct value *result = node->result;
    for (uint32_t left = sum->addend_count; node && left > 0; left--) {
        const int side = leads_to_terms(node_source(node, 0), left - 1) ? 0 : 1;
        const struct value *inner = node_source(node, side), *addend = node_source(node, 1 - side);
        if ((gated && left == 1 && !absorb_gate(builder, &addend, &sum->slots)) ||
            !addend_fits(addend, result) || !same_shape(inner, result)) {
            return NULL;
        }
        sum->slots.addends[left - 1] = addend;
        fusion_allow_in_place(builder, addend, result);
        node = match_take(builder, producer_of(inner, OP_ADD));
    }
    return node;
}

static void emit(struct builder *builder, const struct weighted_sum *sum, const struct value *result) {
    const struct slot_sum *slots = &sum->slots;
    const struct view views[] = {view_of(result), view_of(sum->outputs),
                                 view_of(slots->addends[0] ? slots->addends[0] : result),
                                 view_of(slots->addends[1] ? slots->addends[1] : result)};
    const uint32_t width = views_width(views, COUNT_OF(views));
    weighted_sum_arguments arguments = {
        .result = value_strided(result),
        .outputs = value_strided(sum->outputs),
        .weights = value_strided(slots->weights),
        .addends = {value_address(slots->addends[0]), value_address(slots->addends[1])},
        .gates = value_address(slots->gates)};
    struct dispatch dispatch = {
        .kernel = {&shader_weighted_sum,
                   .constants = {width, sum->outputs->ne[1], sum->addend_count, slots->gates != NULL}},
        WITH_ARGUMENTS(arguments),
        .reads = {value_range(sum->outputs), value_range(slots->weights), value_range(slots->addends[0]),
                  value_range(slots->addends[1]), value_range(slots->gates)},
        .writes = {value_range(result)}};
    arguments.shape = walk_elements(builder, views[0].extent, width, &dispatch);
    builder_emit(builder, &dispatch);
}

// outputs = MUL_MAT_ID(weights, GLU(...), ids)
static bool emit_with_product(struct builder *builder, struct weighted_sum sum, const struct value *result) {
    struct node *product = match_take(builder, producer_of(sum.outputs, OP_MUL_MAT_ID));
    struct problem problem;
    if (!product || !problem_read(builder, product, &problem) || !problem_absorb_gate(builder, &problem) ||
        !value_is_contiguous(result) || !value_is_contiguous(sum.slots.weights) ||
        !matvec_can_sum_slots(builder, &problem)) {
        return false;
    }
    struct problem summed = problem;
    summed.result = result;
    summed.slots = sum.slots;
    struct method method = method_matvec(builder, &summed);
    if (method_is_trusted(builder, &summed, &method)) {
        problem_emit(builder, &summed, &method);
        return true;
    }
    const struct value outputs = builder_temporary_value(builder, GGML_TYPE_F32, sum.outputs->ne);
    problem.result = sum.outputs = &outputs;
    method = method_choose(builder, &problem);
    problem_emit(builder, &problem, &method);
    emit(builder, &sum, result);
    return true;
}

static bool fuse_parts(struct builder *builder, struct node *node, uint32_t addend_count, unsigned parts) {
    struct weighted_sum sum = {.addend_count = addend_count};
    struct node *last_add = absorb_addends(builder, node, parts & GATE, &sum);
    if (!last_add || node->result->type != GGML_TYPE_F32 || !absorb_sum(builder, last_add, &sum)) {
        return false;
    }
    if (parts & PRODUCT) {
        return emit_with_product(builder, sum, node->result);
    }
    emit(builder, &sum, node->result);
    return true;
}

#define DEFINE_FUSION(name, addend_count, parts)               \
    bool name(struct builder *builder, struct node *node) {    \
        return fuse_parts(builder, node, addend_count, parts); \
    }

DEFINE_FUSION(fuse_experts_sum_gated_add_add, 2, PRODUCT | GATE)
DEFINE_FUSION(fuse_experts_sum_add_add, 2, PRODUCT)
DEFINE_FUSION(fuse_experts_sum_add, 1, PRODUCT)
DEFINE_FUSION(fuse_experts_sum, 0, PRODUCT)
DEFINE_FUSION(fuse_weighted_sum_gated_add_add, 2, GATE)
DEFINE_FUSION(fuse_weighted_sum_add_add, 2, 0)
DEFINE_FUSION(fuse_weighted_sum_add, 1, 0)
DEFINE_FUSION(fuse_weighted_sum, 0, 0)

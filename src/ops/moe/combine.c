// The MoE combine: MUL by the router's weights, and a chain of ADDs over a view of each slot. The shared
// expert's output and the residual may follow. With few tokens, the experts' last matmul does all of it as
// its epilogue.
#include "kernel/match.h"
#include "ops/matmul/matmul.h"
#include "ops/moe/moe.h"
#include "ops/table.h"
#include "shaders.h"

struct weighted_sum {
    const struct value *outputs;
    struct moe_combine slots;
    uint32_t addend_count;
};

// Whether `term` is the view [columns, tokens] of one slot of the MUL's [columns, used, tokens].
static bool is_slot(const struct value *term, const struct node *mul, int64_t slot) {
    const struct value *weighted = mul->result;
    return viewed_producer_of(term, OP_MUL) == mul &&
           term->offset == weighted->offset + (uint64_t)slot * weighted->nb[1] && value_is_matrix(term) &&
           term->ne[0] == weighted->ne[0] && term->ne[1] == weighted->ne[2] &&
           term->nb[0] == weighted->nb[0] && (term->ne[1] == 1 || term->nb[1] == weighted->nb[2]);
}

// The MUL whose last slot this ADD adds, or NULL.
static struct node *weighting_of(const struct node *add) {
    struct node *mul = add ? viewed_producer_of(add->sources[1], OP_MUL) : NULL;
    return mul && mul->result->ne[1] > 1 && is_slot(add->sources[1], mul, mul->result->ne[1] - 1) ? mul
                                                                                                  : NULL;
}

// Walks down from the last ADD.
static bool take_slots(struct builder *builder, struct node *add, struct weighted_sum *sum) {
    struct node *mul = match_take(builder, weighting_of(add));
    if (!mul) {
        return false;
    }
    for (int64_t slot = mul->result->ne[1] - 1; slot > 0; slot--) {
        if (!add || add->result->type != GGML_TYPE_F32 || !is_slot(node_source(add, 1), mul, slot) ||
            (slot == 1 && !is_slot(node_source(add, 0), mul, 0))) {
            return false;
        }
        add = match_take(builder, producer_of(node_source(add, 0), OP_ADD));
    }
    const struct value *outputs = sum->outputs = node_source(mul, 0);
    const struct value *weights = sum->slots.weights = node_source(mul, 1);
    return outputs->type == GGML_TYPE_F32 && weights->type == GGML_TYPE_F32 && outputs->ne[3] == 1 &&
           weights->ne[0] == 1 && weights->ne[1] == outputs->ne[1] && weights->ne[2] == outputs->ne[2];
}

// Whether the last ADD of the slots lies this many ADDs down, on either side.
static bool leads_to_slots(const struct node *add, uint32_t adds) { // NOLINT(misc-no-recursion)
    return add && (adds == 0 ? weighting_of(add) != NULL
                             : leads_to_slots(producer_of(add->sources[0], OP_ADD), adds - 1) ||
                                   leads_to_slots(producer_of(add->sources[1], OP_ADD), adds - 1));
}

static bool addend_fits(const struct value *addend, const struct value *result) {
    return addend->type == GGML_TYPE_F32 && same_shape(addend, result) && same_strides(addend, result);
}

// addends[0] = MUL(rows, SIGMOID(a gate for each token)) becomes the rows.
static bool take_gate(struct builder *builder, struct moe_combine *slots) {
    struct node *mul = match_take(builder, producer_of(slots->addends[0], OP_MUL));
    if (!mul) {
        return false;
    }
    slots->addends[0] = node_source(mul, 0);
    slots->gates = node_source(mul, 1);
    uint32_t function = ACTIVATION_IDENTITY;
    activation_take(builder, &slots->gates, &function);
    return function == ACTIVATION_SIGMOID && addend_fits(slots->addends[0], mul->result) &&
           slots->gates->type == GGML_TYPE_F32 && value_is_contiguous(slots->gates) &&
           slots->gates->ne[0] == 1 && slots->gates->ne[1] == mul->result->ne[1];
}

// Returns the last ADD of the slots.
static struct node *take_addends(struct builder *builder, struct node *node, struct weighted_sum *sum) {
    const struct value *result = node->result;
    for (uint32_t left = sum->addend_count; node && left > 0; left--) {
        const int side = leads_to_slots(producer_of(node->sources[0], OP_ADD), left - 1) ? 0 : 1;
        const struct value *inner = node_source(node, side), *addend = node_source(node, 1 - side);
        if (!addend_fits(addend, result) || !addend_fits(inner, result)) {
            return NULL;
        }
        sum->slots.addends[left - 1] = addend;
        node = match_take(builder, producer_of(inner, OP_ADD));
    }
    return node;
}

static void emit(struct builder *builder, const struct weighted_sum *sum, const struct value *result) {
    const struct moe_combine *slots = &sum->slots;
    const struct view views[] = {view_of(result), view_of(sum->outputs),
                                 view_of(slots->addends[0] ? slots->addends[0] : result),
                                 view_of(slots->addends[1] ? slots->addends[1] : result)};
    const uint32_t width = views_width(views, COUNT_OF(views));
    combine_arguments arguments = {
        .result = value_strided(result),
        .outputs = value_strided(sum->outputs),
        .weights = value_strided(slots->weights),
        .addends = {value_address(slots->addends[0]), value_address(slots->addends[1])},
        .gates = value_address(slots->gates)};
    struct dispatch dispatch = {
        .kernel = {&shader_moe_combine,
                   .constants = {width, sum->outputs->ne[1], sum->addend_count, slots->gates != NULL}},
        WITH_ARGUMENTS(arguments),
        .reads = {value_range(sum->outputs), value_range(slots->weights), value_range(slots->gates)},
        .writes = {value_range(result)}};
    arguments.shape = walk_elements(builder, views[0].extent, width, &dispatch);
    bind_value(builder, ACCESS_READ_IN_PLACE, slots->addends[0]);
    bind_value(builder, ACCESS_READ_IN_PLACE, slots->addends[1]);
    builder_emit(builder, &dispatch);
}

static bool take_matmul(struct builder *builder, const struct weighted_sum *sum, const struct value *result,
                        struct matmul *matmul) {
    struct node *node = match_take(builder, producer_of(sum->outputs, OP_MUL_MAT_ID));
    return node && matmul_read_with_prologue(builder, node, matmul) && prologue_gates(&matmul->prologue) &&
           !matmul->prologue.gain && value_is_contiguous(result) && value_is_contiguous(sum->slots.weights) &&
           matmul_can_combine(builder, matmul);
}

bool fuse_moe_combine(struct builder *builder, struct node *node) {
    struct weighted_sum sum = {0};
    while (!leads_to_slots(node, sum.addend_count)) {
        if (++sum.addend_count > COMBINE_ADDENDS) {
            return false;
        }
    }
    struct node *last_add = take_addends(builder, node, &sum);
    if (!last_add || !take_slots(builder, last_add, &sum)) {
        return false;
    }
    // An addend that is itself a slot is never written.
    for (uint32_t i = 0; i < sum.addend_count; i++) {
        if (sum.slots.addends[i]->storage == last_add->sources[1]->storage) {
            return false;
        }
    }
    struct mark mark = match_mark(builder);
    struct moe_combine gated = sum.slots;
    if (match_commit(builder, &mark, take_gate(builder, &gated))) {
        sum.slots = gated;
    }
    mark = match_mark(builder);
    struct matmul matmul;
    if (!match_commit(builder, &mark, take_matmul(builder, &sum, node->result, &matmul))) {
        emit(builder, &sum, node->result);
        return true;
    }
    struct matmul combined = matmul;
    combined.result = node->result;
    combined.slots = sum.slots;
    if (!matmul_lower_combined(builder, &combined)) {
        const struct value outputs = builder_temporary_value(builder, GGML_TYPE_F32, sum.outputs->ne);
        matmul.result = sum.outputs = &outputs;
        matmul_lower(builder, &matmul);
        emit(builder, &sum, node->result);
    }
    return true;
}

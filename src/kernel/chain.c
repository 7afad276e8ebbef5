#include "kernel/chain.h"

#define STEP_PARAMETERS 2 // of a function that has any

#define KIND_ENTRY(op, kind, ...) [OP_##op] = {true, kind},
static const struct {
    bool is_step;
    uint32_t kind;
} step_ops[OP_COUNT] = {CHAIN_OPS(KIND_ENTRY, )};

bool chain_has_step_for(enum op op) {
    return step_ops[op].is_step;
}

bool value_has_one_reader(const struct value *value) {
    struct node *reader = NULL;
    return value->producer && node_readers(value->producer, &reader, 1) == 1;
}

bool chain_can_elide(const struct node *step, int slot) {
    return value_has_one_reader(step->sources[slot]);
}

static bool is_packed_f32(const struct value *value) {
    return value->type == GGML_TYPE_F32 && value_is_contiguous(value);
}

static bool has_step_for_function(int32_t function) {
#define FUNCTION_TEST(name, build) function == ACTIVATION_##name ||
    return CHAIN_FUNCTIONS(FUNCTION_TEST) false;
}

// A SQRT is a step only where it follows a softplus, so that a self-test gives it no negative number.
static bool has_step_for_node(const struct node *node) {
    const struct node *before = node->op == OP_SQRT ? producer_of(node->sources[0], OP_UNARY) : NULL;
    return node->op == OP_UNARY  ? has_step_for_function(node->words[0])
           : node->op == OP_SQRT ? before && before->words[0] == ACTIVATION_SOFTPLUS
                                 : chain_has_step_for(node->op);
}

static struct node *step_producer_of(const struct value *value) {
    struct node *node = value->producer ? reshaped_producer_of(value, value->producer->op) : NULL;
    return node && has_step_for_node(node) && is_packed_f32(node->result) ? node : NULL;
}

// Looks for an origin exactly `steps` further up.
// NOLINTNEXTLINE(misc-no-recursion): at most CHAIN_MAX_STEPS deep
static bool extend(const struct value *value, const struct chain_search *search, int steps,
                   struct chain_path *path) {
    if (steps == 0) {
        path->origin = value;
        return search->is_origin(value);
    }
    struct node *node = step_producer_of(value);
    const int slots = !node ? 0 : node->op == OP_ADD || node->op == OP_MUL ? 2 : 1;
    for (int slot = 0; slot < slots; slot++) {
        const struct value *source = node->sources[slot];
        path->nodes[path->length - steps] = node;
        path->slots[path->length - steps] = slot;
        if (source && is_packed_f32(source) && same_shape(source, node->result) &&
            search->may_follow(node, slot) && extend(source, search, steps - 1, path)) {
            return true;
        }
    }
    return false;
}

bool chain_find(const struct value *end, const struct chain_search *search, struct chain_path *path) {
    for (path->length = 0; path->length <= CHAIN_MAX_STEPS; path->length++) {
        if (extend(end, search, path->length, path)) {
            return true;
        }
    }
    return false;
}

// OPERAND_NONE if ggml repeats the operand in some other way.
static uint32_t broadcast_of(const struct value *operand, const struct value *result, int64_t width) {
    if (!is_packed_f32(operand)) {
        return OPERAND_NONE;
    }
    if (same_shape(operand, result)) {
        return OPERAND_PER_ELEMENT;
    }
    if (value_is_scalar(operand)) {
        return OPERAND_SCALAR;
    }
    // After a reshape, a column may span several dimensions.
    int64_t spanned = 1;
    bool per_row = true, per_column = true;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        const bool within_column = spanned < width;
        spanned *= within_column ? result->ne[dim] : 1;
        per_row &= operand->ne[dim] == (within_column ? result->ne[dim] : 1);
        per_column &= operand->ne[dim] == (within_column ? 1 : result->ne[dim]);
    }
    return spanned != width ? OPERAND_NONE
           : per_row        ? OPERAND_PER_ROW
           : per_column     ? OPERAND_PER_COLUMN
                            : OPERAND_NONE;
}

static bool adds_expert_biases(struct node *node, const struct chain_site *site) {
    const struct value *biases = node_source(node, 1);
    return same_value(node_source(node, 2), site->ids) && is_packed_f32(biases) && value_is_matrix(biases) &&
           biases->ne[0] == site->width && biases->ne[1] == site->experts &&
           node->result->ne[0] == site->width && node->result->ne[1] == site->ids->ne[0] &&
           node->result->ne[3] == 1;
}

static bool push_front(struct chain *chain, const struct chain_step *step) {
    if (chain->length == CHAIN_MAX_STEPS) {
        return false;
    }
    memmove(chain->steps + 1, chain->steps, (size_t)chain->length++ * sizeof *step);
    chain->steps[0] = *step;
    return true;
}

// An addend that is MUL(rows, SIGMOID(a gate for each column)), as a shared expert's output is, takes two
// steps.
static bool take_gated_addend(struct builder *builder, const struct value *addend, int64_t width,
                              struct chain *chain) {
    struct node *mul = match_take(builder, producer_of(addend, OP_MUL));
    if (!mul) {
        return false;
    }
    const struct value *rows = node_source(mul, 0), *gates = node_source(mul, 1);
    uint32_t function = ACTIVATION_IDENTITY;
    return activation_take(builder, &gates, &function) && function == ACTIVATION_SIGMOID &&
           is_packed_f32(rows) && is_packed_f32(gates) && rows->ne[0] == width && gates->ne[0] == 1 &&
           memcmp(gates->ne + 1, rows->ne + 1, sizeof rows->ne - sizeof *rows->ne) == 0 &&
           push_front(chain, &(struct chain_step){STEP_ADD_GATED, OPERAND_PER_ELEMENT, rows}) &&
           push_front(chain, &(struct chain_step){STEP_GATE, OPERAND_PER_COLUMN, gates});
}

static bool prepend_step(struct builder *builder, struct node *node, int slot, const struct chain_site *site,
                         struct chain *chain) {
    struct chain_step step = {.kind = step_ops[node->op].kind};
    node_source(node, slot);
    if (step.kind == STEP_ACTIVATE) {
        return activation_read(builder, node, &step.activation) && push_front(chain, &step);
    }
    step.operand = node_source(node, 1 - slot);
    step.broadcast = node->op != OP_ADD_ID            ? broadcast_of(step.operand, node->result, site->width)
                     : adds_expert_biases(node, site) ? OPERAND_PER_EXPERT
                                                      : OPERAND_NONE;
    if (node->op == OP_ADD && step.broadcast == OPERAND_PER_ELEMENT && !site->recomputes) {
        const struct mark mark = match_mark(builder);
        struct chain gated = *chain;
        if (match_commit(builder, &mark, take_gated_addend(builder, step.operand, site->width, &gated))) {
            *chain = gated;
            return true;
        }
    }
    return step.broadcast != OPERAND_NONE && push_front(chain, &step);
}

bool chain_prepend(struct builder *builder, const struct chain_path *path, const struct chain_site *site,
                   struct chain *chain) {
    for (int i = 0; i < path->length; i++) {
        struct node *node = (site->recomputes ? match_recompute : match_take)(builder, path->nodes[i]);
        if (!node || !prepend_step(builder, node, path->slots[i], site, chain)) {
            return false;
        }
    }
    return true;
}

bool chain_operands_exist(const struct builder *builder, const struct chain *chain) {
    for (const struct chain_step *step = chain->steps; step < chain->steps + chain->length; step++) {
        if (step->operand && match_holds(builder, step->operand->producer)) {
            return false;
        }
    }
    return true;
}

static int count_parameters(const struct chain_step *step) {
    const uint32_t function = step->activation.function;
    return function == ACTIVATION_SCALE || function == ACTIVATION_CLAMP || function == ACTIVATION_LEAKY_RELU
               ? STEP_PARAMETERS
               : 0;
}

bool chain_fits(const struct chain *chain, int operands, int parameters) {
    for (int i = 0; i < chain->length; i++) {
        operands -= chain->steps[i].operand != NULL;
        parameters -= count_parameters(&chain->steps[i]);
    }
    return operands >= 0 && parameters >= 0;
}

bool chain_is_aligned(const struct chain *chain) {
    for (const struct chain_step *step = chain->steps; step < chain->steps + chain->length; step++) {
        if (step->broadcast != OPERAND_SCALAR && step->broadcast != OPERAND_PER_COLUMN &&
            value_address(step->operand) % 16 != 0) {
            return false;
        }
    }
    return true;
}

void chain_specialise(const struct chain *chain, struct gpu_kernel *kernel, int first) {
    uint32_t *constants = kernel->constants + first;
    memset(constants, 0, CHAIN_CONSTANTS * sizeof *constants);
    constants[CHAIN_LENGTH_CONSTANT] = (uint32_t)chain->length;
    constants[CHAIN_HEAD_CONSTANT] = (uint32_t)chain_head(chain);
    uint32_t operands = 0, parameters = 0;
    for (int i = 0; i < chain->length; i++) {
        const struct chain_step *step = &chain->steps[i];
        // An index that is not used is 0, so that it is within its array.
        constants[CHAIN_STEPS_CONSTANT + i] =
            STEP_CONSTANT(step->kind, step->broadcast, step->activation.function,
                          step->operand ? operands : 0, count_parameters(step) ? parameters : 0);
        constants[CHAIN_ACTIVATES_CONSTANT] |= step->kind == STEP_ACTIVATE;
        operands += step->operand != NULL;
        parameters += (uint32_t)count_parameters(step);
    }
}

static uint64_t bind_operand(struct builder *builder, const struct chain_step *step,
                             const struct chain_columns *columns) {
    const bool per_element = step->broadcast == OPERAND_PER_ELEMENT;
    if (!per_element && step->broadcast != OPERAND_PER_COLUMN) {
        return bind_value(builder, ACCESS_READ, step->operand);
    }
    const uint64_t stride = sizeof(float) * (per_element ? columns->width : 1);
    return bind_range(
        builder, per_element && columns->is_result ? ACCESS_READ_IN_PLACE : ACCESS_READ,
        (struct range){value_address(step->operand) + columns->first * stride, columns->count * stride});
}

void chain_bind(struct builder *builder, const struct chain *chain, const struct chain_columns *head,
                const struct chain_columns *tail, u64 *operands, f32 *parameters) {
    for (int i = 0; i < chain->length; i++) {
        const struct chain_step *step = &chain->steps[i];
        if (step->operand) {
            *operands++ = bind_operand(builder, step, i < chain_head(chain) ? head : tail);
        }
        for (int j = 0; j < count_parameters(step); j++) {
            *parameters++ = step->activation.parameters[j];
        }
    }
}

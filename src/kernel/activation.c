#include "kernel/activation.h"

#include "kernel/match.h"

static struct activation with_parameters(uint32_t function, struct node *node, int first_word, int count) {
    struct activation activation = {.function = function};
    for (int i = 0; i < count; i++) {
        activation.parameters[i] = node_float(node, first_word + i);
    }
    return activation;
}

bool activation_read(struct builder *builder, struct node *node, struct activation *activation) {
    static const struct {
        enum op op;
        uint32_t function;
        int parameter_count;
    } ops[] = {
        {OP_SQR, ACTIVATION_SQR, 0},     {OP_SQRT, ACTIVATION_SQRT, 0},
        {OP_LOG, ACTIVATION_LOG, 0},     {OP_SIN, ACTIVATION_SIN, 0},
        {OP_COS, ACTIVATION_COS, 0},     {OP_SCALE, ACTIVATION_SCALE, 2},
        {OP_CLAMP, ACTIVATION_CLAMP, 2}, {OP_LEAKY_RELU, ACTIVATION_LEAKY_RELU, 1},
        {OP_FILL, ACTIVATION_FILL, 1},
    };
    *activation = (struct activation){0};
    if (node->op == OP_UNARY) {
        const uint32_t function = (uint32_t)node_word(node, 0);
        *activation = with_parameters(function, node, 1, function == ACTIVATION_XIELU ? 4 : 0);
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        if (ops[i].op == node->op) {
            *activation = with_parameters(ops[i].function, node, 0, ops[i].parameter_count);
            return true;
        }
    }
    return builder_decline(builder, "%s is not a function of one element", op_name(node->op));
}

struct glu glu_read(struct node *node) {
    const uint32_t variant = (uint32_t)node_word(node, 0);
    return (struct glu){
        .variant = variant,
        .alpha = variant == GLU_SWIGLU_OAI ? node_float(node, 2) : 0,
        .limit = variant == GLU_SWIGLU_OAI || variant == GLU_SWIGLU_CLAMP ? node_float(node, 3) : 0,
        .swapped = node_word(node, 1) != 0};
}

bool activation_take(struct builder *builder, const struct value **value, uint32_t *function) {
    const struct mark mark = match_mark(builder);
    struct node *unary = match_take(builder, producer_of(*value, OP_UNARY));
    const struct value *source = unary ? node_source(unary, 0) : NULL;
    const int32_t found = unary ? node_word(unary, 0) : 0;
    if (!match_commit(builder, &mark,
                      source && source->type == GGML_TYPE_F32 && unary->result->type == GGML_TYPE_F32 &&
                          found != ACTIVATION_XIELU)) {
        return false;
    }
    *function = (uint32_t)found;
    *value = source;
    return true;
}

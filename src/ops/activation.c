#include "ops/activation.h"

#include "ops/fusion.h"

#define UNARY(name) [GGML_UNARY_OP_##name] = ACTIVATION_##name
static const uint32_t unary_functions[GGML_UNARY_OP_COUNT] = {
    UNARY(ABS),         UNARY(SGN),     UNARY(NEG),   UNARY(STEP),       UNARY(TANH),     UNARY(ELU),
    UNARY(RELU),        UNARY(SIGMOID), UNARY(GELU),  UNARY(GELU_QUICK), UNARY(SILU),     UNARY(HARDSWISH),
    UNARY(HARDSIGMOID), UNARY(EXP),     UNARY(EXPM1), UNARY(SOFTPLUS),   UNARY(GELU_ERF), UNARY(XIELU),
    UNARY(FLOOR),       UNARY(CEIL),    UNARY(ROUND), UNARY(TRUNC),
};

static struct activation with_parameters(uint32_t function, struct node *node, int first_word, int count) {
    struct activation activation = {.function = function};
    for (int i = 0; i < count; i++) {
        activation.parameters[i] = node_float(node, first_word + i);
    }
    return activation;
}

static bool read_unary(struct planner *planner, struct node *node, struct activation *activation) {
    const int32_t op = node_word(node, 0);
    if (op < 0 || op >= GGML_UNARY_OP_COUNT || unary_functions[op] == ACTIVATION_IDENTITY) {
        return planner_decline_mode(planner, "unary function", op);
    }
    *activation = with_parameters(unary_functions[op], node, 1, op == GGML_UNARY_OP_XIELU ? 4 : 0);
    return true;
}

bool activation_read(struct planner *planner, struct node *node, struct activation *activation) {
    static const struct {
        enum ggml_op op;
        uint32_t function;
        int parameter_count;
    } ops[] = {
        {GGML_OP_SQR, ACTIVATION_SQR, 0},     {GGML_OP_SQRT, ACTIVATION_SQRT, 0},
        {GGML_OP_LOG, ACTIVATION_LOG, 0},     {GGML_OP_SIN, ACTIVATION_SIN, 0},
        {GGML_OP_COS, ACTIVATION_COS, 0},     {GGML_OP_SCALE, ACTIVATION_SCALE, 2},
        {GGML_OP_CLAMP, ACTIVATION_CLAMP, 2}, {GGML_OP_LEAKY_RELU, ACTIVATION_LEAKY_RELU, 1},
        {GGML_OP_FILL, ACTIVATION_FILL, 1},
    };
    *activation = (struct activation){0};
    if (node->tensor->op == GGML_OP_UNARY) {
        return read_unary(planner, node, activation);
    }
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        if (ops[i].op == node->tensor->op) {
            *activation = with_parameters(ops[i].function, node, 0, ops[i].parameter_count);
            return true;
        }
    }
    return planner_decline(planner, "%s is not a function of one element", ggml_op_name(node->tensor->op));
}

bool glu_read(struct planner *planner, struct node *node, struct glu *glu) {
    const int32_t op = node_word(node, 0), swapped = node_word(node, 1);
    *glu = (struct glu){.swapped = swapped};
    switch (op) {
    case GGML_GLU_OP_REGLU: glu->variant = GLU_REGLU; break;
    case GGML_GLU_OP_GEGLU: glu->variant = GLU_GEGLU; break;
    case GGML_GLU_OP_SWIGLU: glu->variant = GLU_SWIGLU; break;
    case GGML_GLU_OP_GEGLU_ERF: glu->variant = GLU_GEGLU_ERF; break;
    case GGML_GLU_OP_GEGLU_QUICK: glu->variant = GLU_GEGLU_QUICK; break;
    case GGML_GLU_OP_SWIGLU_OAI:
        glu->variant = GLU_SWIGLU_OAI;
        glu->alpha = node_float(node, 2);
        glu->limit = node_float(node, 3);
        break;
    case GGML_GLU_OP_SWIGLU_CLAMP:
        glu->variant = GLU_SWIGLU_CLAMP;
        glu->limit = node_float(node, 3);
        break;
    default: return planner_decline_mode(planner, "GLU variant", op);
    }
    return swapped == 0 || swapped == 1 || planner_decline_mode(planner, "GLU order", swapped);
}

bool activation_absorb(struct planner *planner, const struct ggml_tensor **tensor, uint32_t *function) {
    const struct ggml_tensor *reader = NULL;
    if ((*tensor)->op != GGML_OP_UNARY || (*tensor)->type != GGML_TYPE_F32 ||
        fusion_readers(planner, *tensor, &reader, 1) != 1) {
        return false;
    }
    struct node peek = {.tensor = *tensor};
    struct activation activation = {0};
    if (!read_unary(planner, &peek, &activation) || activation.function == ACTIVATION_XIELU) {
        return false;
    }
    struct node *node = fusion_absorb_producer(planner, *tensor, GGML_OP_UNARY);
    if (!node) {
        return false;
    }
    *function = unary_functions[node_word(node, 0)];
    *tensor = node_source(node, 0);
    return true;
}

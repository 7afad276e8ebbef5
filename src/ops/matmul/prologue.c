#include "ops/matmul/prologue.h"

#include "kernel/match.h"
#include "kernel/norm_prescale.h"

// One workgroup holds a normalised column in its registers.
#define MAX_NORMALISED_DEPTH 8192

struct prologue prologue_plain(const struct value *input) {
    return (struct prologue){.values = *input, .glu.variant = NO_GLU};
}

// The shape of the input over the bytes of an operand that has its packed f32 elements.
static bool lay_input_over(const struct value *input, const struct value *operand, struct value *laid) {
    *laid = value_laid_over(input, operand);
    return operand->type == GGML_TYPE_F32 && value_is_contiguous(operand) &&
           value_elements(operand) == value_elements(input);
}

// The slot in which a MUL has the result of an `op` node; slot 1 if it is not in slot 0.
static int slot_of(const struct node *mul, enum op op) {
    return producer_of(mul->sources[0], op) ? 0 : 1;
}

// mul = RMS_NORM(values) * gain
static bool recompute_norm(struct builder *builder, struct node *mul, const struct value *input,
                           struct prologue *prologue) {
    const int slot = slot_of(mul, OP_RMS_NORM);
    struct node *norm = match_recompute(builder, producer_of(node_source(mul, slot), OP_RMS_NORM));
    if (!norm) {
        return false;
    }
    const struct value *gain = prologue->gain = node_source(mul, 1 - slot);
    const int64_t span = gain->ne[0], k = input->ne[0];
    prologue->epsilon = node_float(norm, 0);
    return lay_input_over(input, node_source(norm, 0), &prologue->values) &&
           norm_can_prescale(prologue->epsilon) && gain->type == GGML_TYPE_F32 && value_is_vector(gain) &&
           value_rows_aligned(gain, 16) && span == norm->result->ne[0] && span % 16 == 0 &&
           mul->result->type == GGML_TYPE_F32 && k <= MAX_NORMALISED_DEPTH &&
           (span == k || (span <= PROLOGUE_SHORT_NORM && k % span == 0));
}

// input = RMS_NORM(values) * gain [* SILU or SIGMOID(gates)], or a reshape of that
static bool recompute_gated_norm(struct builder *builder, const struct value *input,
                                 struct prologue *prologue) {
    struct node *mul = match_recompute(builder, reshaped_producer_of(input, OP_MUL));
    if (!mul || !value_is_contiguous(input) || input->type != GGML_TYPE_F32) {
        return false;
    }
    const int slot = slot_of(mul, OP_MUL);
    struct node *inner = producer_of(mul->sources[slot], OP_MUL);
    struct node *gate = producer_of(mul->sources[1 - slot], OP_UNARY);
    if (!inner || !gate) {
        return recompute_norm(builder, mul, input, prologue);
    }
    if (!match_recompute(builder, inner) || !match_recompute(builder, gate)) {
        return false;
    }
    const int32_t function = node_word(gate, 0);
    prologue->glu.variant = function == ACTIVATION_SILU ? GLU_SWIGLU : GLU_SIGMOID;
    return (function == ACTIVATION_SILU || function == ACTIVATION_SIGMOID) &&
           same_shape(node_source(mul, 0), node_source(mul, 1)) &&
           lay_input_over(input, node_source(gate, 0), &prologue->gates) &&
           recompute_norm(builder, inner, input, prologue);
}

static void read_glu(struct node *glu, struct prologue *prologue) {
    const struct value *first = node_source(glu, 0), *second = node_source(glu, 1);
    prologue->glu = glu_read(glu);
    prologue->gates = *first;
    prologue->values = second ? *second : *first;
    if (!second) {
        prologue->gates.ne[0] = prologue->values.ne[0] = glu->result->ne[0];
        (prologue->glu.swapped ? &prologue->gates : &prologue->values)->offset +=
            first->nb[0] * (uint64_t)glu->result->ne[0];
    }
}

static bool take_sigmoid_gate(struct builder *builder, struct node *mul, struct prologue *prologue) {
    const struct value *gates = node_source(mul, 1);
    uint32_t function = ACTIVATION_IDENTITY;
    activation_take(builder, &gates, &function);
    prologue->values = *node_source(mul, 0);
    prologue->gates = *gates;
    prologue->glu.variant = GLU_SIGMOID;
    return function == ACTIVATION_SIGMOID;
}

static bool take_gate(struct builder *builder, const struct value *input, struct prologue *prologue) {
    struct node *glu = match_take(builder, producer_of(input, OP_GLU));
    struct node *mul = match_take(builder, producer_of(input, OP_MUL));
    if (glu) {
        read_glu(glu, prologue);
    }
    return (glu || (mul && take_sigmoid_gate(builder, mul, prologue))) && input->type == GGML_TYPE_F32 &&
           prologue->values.type == GGML_TYPE_F32 && prologue->gates.type == GGML_TYPE_F32 &&
           same_shape(&prologue->values, input) && same_shape(&prologue->gates, input);
}

struct prologue prologue_match(struct builder *builder, const struct value *input) {
    const struct mark mark = match_mark(builder);
    struct prologue prologue = prologue_plain(input);
    if (match_commit(builder, &mark, recompute_gated_norm(builder, input, &prologue))) {
        return prologue;
    }
    prologue = prologue_plain(input);
    return match_commit(builder, &mark, take_gate(builder, input, &prologue)) ? prologue
                                                                              : prologue_plain(input);
}

bool prologue_is_plain(const struct prologue *prologue) {
    return !prologue->gain && !prologue_gates(prologue);
}

const struct value *prologue_gates(const struct prologue *prologue) {
    return prologue->glu.variant == NO_GLU ? NULL : &prologue->gates;
}

prologue_parameters prologue_parameters_of(const struct prologue *prologue) {
    return (prologue_parameters){value_address(prologue->gain), prologue->epsilon, prologue->glu.alpha,
                                 prologue->glu.limit};
}

void prologue_specialise(const struct prologue *prologue, uint64_t kept, struct gpu_kernel *kernel) {
    kernel->constants[PROLOGUE_GLU_CONSTANT] = prologue->glu.variant;
    kernel->constants[PROLOGUE_NORM_CONSTANT] = prologue->gain ? (uint32_t)prologue->gain->ne[0] : 0;
    kernel->constants[PROLOGUE_KEPT_CONSTANT] = (uint32_t)kept;
}

#include "ops/matmul/prologue.h"

#include "kernel/norm_prescale.h"
#include "ops/matmul/kernels.h"

// One workgroup holds a normalised column in its registers.
#define MAX_NORMALISED_K 8192

struct prologue prologue_plain(const struct value *input) {
    return (struct prologue){.values = *input, .glu.variant = NO_GLU};
}

// The GLU that MUL(x, gates) is, if `gates` is the result of a UNARY node.
static uint32_t glu_of_gates(const struct value *gates) {
    const struct node *unary = producer_of(gates, OP_UNARY);
    switch (unary ? unary->words[0] : ACTIVATION_IDENTITY) {
    case ACTIVATION_SIGMOID: return GLU_SIGMOID;
    case ACTIVATION_SILU: return GLU_SWIGLU;
    case ACTIVATION_GELU: return GLU_GEGLU;
    case ACTIVATION_GELU_ERF: return GLU_GEGLU_ERF;
    case ACTIVATION_GELU_QUICK: return GLU_GEGLU_QUICK;
    default: return NO_GLU;
    }
}

static bool is_gated_by(const struct node *mul, int slot) {
    return mul && mul->op == OP_MUL && glu_of_gates(mul->sources[slot]) != NO_GLU &&
           same_shape(mul->sources[0], mul->sources[1]);
}

// Whether the kernel that computes the value could run the next elementwise node itself. That is done once,
// and a prologue once in every workgroup, so the prologue leaves such a node alone. A step counts too, since
// it may be the end of another kernel's epilogue.
static bool may_have_epilogue(const struct value *value) {
    const enum op op = value->producer ? value->producer->op : OP_NONE;
    return chain_has_step_for(op) || op == OP_MUL_MAT || op == OP_MUL_MAT_ID || op == OP_NORM ||
           op == OP_RMS_NORM || op == OP_L2_NORM || op == OP_ROPE || op == OP_SSM_CONV;
}

// The same goes for a step's other source: the ADD of a residual belongs to the matmul before it.
static bool operand_is_settled(const struct node *step, int slot) {
    const struct value *operand = step->sources[1 - slot];
    return !operand || !may_have_epilogue(operand) || !value_has_one_reader(operand);
}

static bool operand_is_settled_or_gates(const struct node *step, int slot) {
    return operand_is_settled(step, slot) || is_gated_by(step, 1 - slot);
}

static bool is_rms_norm(const struct value *value) {
    return reshaped_producer_of(value, OP_RMS_NORM) != NULL;
}

static bool is_any_norm(const struct value *value) {
    return is_rms_norm(value) || reshaped_producer_of(value, OP_NORM);
}

static bool is_rms_norm_or_input(const struct value *value) {
    return is_rms_norm(value) || !value->producer;
}

static bool is_glu(const struct value *value) {
    const struct node *glu = producer_of(value, OP_GLU), *mul = producer_of(value, OP_MUL);
    return (glu && !glu_suits_epilogue(glu)) || is_gated_by(mul, 0) || is_gated_by(mul, 1);
}

static bool has_no_epilogue(const struct value *value) {
    return !may_have_epilogue(value);
}

// Gives the input's shape to a source that has as many packed f32 elements.
static bool lay_out_like(const struct value *input, const struct value *source, struct value *laid) {
    const struct value packed = value_packed(GGML_TYPE_F32, input->ne, 0);
    *laid = value_laid_over(&packed, source);
    return source->type == GGML_TYPE_F32 && value_is_contiguous(source) &&
           value_elements(source) == value_elements(input);
}

// Kernels load the operands of steps as vec4s.
static bool prepend(struct builder *builder, const struct chain_path *path, bool recomputes,
                    struct prologue *prologue) {
    const struct chain_site site = {prologue->values.ne[0], recomputes};
    return chain_prepend(builder, path, &site, &prologue->chain) &&
           chain_fits(&prologue->chain, PROLOGUE_OPERANDS, PROLOGUE_PARAMETERS) &&
           chain_is_aligned(&prologue->chain) && (path->length == 0 || site.width % 4 == 0);
}

// A CONT of packed floats only moves them. Returns the value as it lies in the source of one, or else as it
// is.
static struct value look_through_copy(struct builder *builder, const struct value *value) {
    struct node *copy = reshaped_producer_of(value, OP_CONT);
    if (!copy) {
        return *value;
    }
    const struct value *source = copy->sources[0];
    const struct mark mark = match_mark(builder);
    const bool only_moves =
        source->type == value->type && value_is_contiguous(source) && value_is_contiguous(value);
    return match_commit(builder, &mark, only_moves && match_recompute(builder, copy) && node_source(copy, 0))
               ? value_laid_over(value, source)
               : *value;
}

static bool norm_fits(int64_t k, int64_t span, float epsilon) {
    return norm_can_prescale(epsilon) && k <= MAX_NORMALISED_K && span % 16 == 0 &&
           (span == k || (span <= PROLOGUE_SHORT_NORM && k % span == 0));
}

static bool gain_fits(const struct value *gain, int64_t span) {
    return gain->type == GGML_TYPE_F32 && value_is_vector(gain) && gain->ne[0] == span &&
           value_rows_aligned(gain, 16);
}

bool prologue_of_norm(const struct value *source, float epsilon, const struct value *gain,
                      struct prologue *prologue) {
    *prologue = prologue_plain(source);
    prologue->norms = 1;
    prologue->span = source->ne[0];
    prologue->epsilon = epsilon;
    prologue->gain = gain;
    return norm_fits(prologue->span, prologue->span, epsilon) && gain_fits(gain, prologue->span);
}

// Makes the source of the RMS_NORM or NORM that computes `normalised` the prologue's values.
static bool recompute_norm_node(struct builder *builder, const struct value *normalised, float *epsilon,
                                struct prologue *prologue) {
    prologue->centres = !is_rms_norm(normalised);
    struct node *norm =
        match_recompute(builder, reshaped_producer_of(normalised, prologue->centres ? OP_NORM : OP_RMS_NORM));
    if (!norm || (prologue->norms > 0 && norm->result->ne[0] != prologue->span)) {
        return false;
    }
    prologue->norms += 1 + prologue->centres;
    const int64_t span = prologue->span = norm->result->ne[0], k = prologue->values.ne[0];
    const struct value source = look_through_copy(builder, node_source(norm, 0));
    *epsilon = node_float(norm, 0);
    return norm->result->type == GGML_TYPE_F32 && value_is_contiguous(normalised) &&
           lay_out_like(&prologue->values, &source, &prologue->values) && norm_fits(k, span, *epsilon);
}

// Removes the path's first step, and returns its other source.
static const struct value *recompute_first_step(struct builder *builder, struct chain_path *path) {
    struct node *node = match_recompute(builder, path->nodes[--path->length]);
    if (!node) {
        return NULL;
    }
    node_source(node, path->slots[path->length]);
    return node_source(node, 1 - path->slots[path->length]);
}

// The gain and the gate are applied while the norm's sum is on its way, so they are not steps of the chain.
static bool recompute_gain_and_gate(struct builder *builder, struct chain_path *path,
                                    struct prologue *prologue) {
    const struct node *first = path->length > 0 ? path->nodes[path->length - 1] : NULL;
    const struct value *gain =
        first && first->op == OP_MUL ? first->sources[1 - path->slots[path->length - 1]] : NULL;
    if (gain && gain_fits(gain, prologue->span) && first->result->ne[0] == prologue->span &&
        glu_of_gates(gain) == NO_GLU) {
        prologue->gain = recompute_first_step(builder, path);
        if (!prologue->gain) {
            return false;
        }
    }
    if (path->length < 1 || !is_gated_by(path->nodes[path->length - 1], 1 - path->slots[path->length - 1])) {
        return true;
    }
    const struct value *gates = recompute_first_step(builder, path);
    struct node *unary = match_recompute(builder, producer_of(gates, OP_UNARY));
    if (!unary) {
        return false;
    }
    node_word(unary, 0);
    prologue->glu.variant = glu_of_gates(gates);
    return gates->type == GGML_TYPE_F32 &&
           lay_out_like(&prologue->values, node_source(unary, 0), &prologue->gates);
}

static bool recompute_norm(struct builder *builder, const struct value *input, struct prologue *prologue) {
    struct chain_path path;
    const struct value end = look_through_copy(builder, input);
    if (!value_is_contiguous(input) ||
        !chain_find(&end, &(struct chain_search){is_any_norm, operand_is_settled_or_gates}, &path) ||
        !recompute_norm_node(builder, path.origin, &prologue->epsilon, prologue) ||
        !recompute_gain_and_gate(builder, &path, prologue) || !prepend(builder, &path, true, prologue)) {
        return false;
    }
    prologue->chain.tail = prologue->chain.length;
    return true;
}

// Steps before the norm would have a level to themselves if they come from another norm or from the graph's
// input. Any others are left to the kernel before them.
static bool recompute_head(struct builder *builder, struct prologue *prologue) {
    struct chain_path path;
    const struct value end = prologue->values;
    return chain_find(&end, &(struct chain_search){is_rms_norm_or_input, operand_is_settled}, &path) &&
           prepend(builder, &path, true, prologue) &&
           (is_rms_norm(path.origin)
                ? recompute_norm_node(builder, path.origin, &prologue->inner_epsilon, prologue)
                : lay_out_like(&end, path.origin, &prologue->values));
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

static bool take_gates(struct builder *builder, struct node *mul, struct prologue *prologue) {
    const int slot = is_gated_by(mul, 1) ? 1 : 0;
    const struct value *gates = node_source(mul, slot);
    uint32_t function = ACTIVATION_IDENTITY;
    prologue->glu.variant = glu_of_gates(gates);
    prologue->values = *node_source(mul, 1 - slot);
    if (!activation_take(builder, &gates, &function)) {
        return false;
    }
    prologue->gates = *gates;
    return true;
}

static bool take_glu(struct builder *builder, const struct value *input, struct prologue *prologue) {
    struct chain_path path;
    if (!chain_find(input, &(struct chain_search){is_glu, operand_is_settled}, &path) ||
        !prepend(builder, &path, false, prologue)) {
        return false;
    }
    prologue->chain.tail = prologue->chain.length;
    struct node *glu = match_take(builder, producer_of(path.origin, OP_GLU));
    struct node *mul = match_take(builder, producer_of(path.origin, OP_MUL));
    if (glu) {
        read_glu(glu, prologue);
    }
    return (glu || (mul && take_gates(builder, mul, prologue))) && prologue->values.type == GGML_TYPE_F32 &&
           prologue->gates.type == GGML_TYPE_F32 && same_shape(&prologue->values, input) &&
           same_shape(&prologue->gates, input);
}

static bool take_head(struct builder *builder, struct prologue *prologue) {
    struct chain_path path;
    const struct value end = prologue->values;
    return value_is_contiguous(&end) &&
           chain_find(&end, &(struct chain_search){has_no_epilogue, operand_is_settled}, &path) &&
           prepend(builder, &path, false, prologue) && lay_out_like(&end, path.origin, &prologue->values);
}

// A value that is computed inside the group may never be written, so the kernel cannot also load it.
static bool operands_exist(const struct builder *builder, const struct prologue *prologue) {
    return !match_holds(builder, prologue->values.producer) &&
           !match_holds(builder, prologue->gates.producer) &&
           !(prologue->gain && match_holds(builder, prologue->gain->producer)) &&
           chain_operands_exist(builder, &prologue->chain);
}

// Keeps the changed copy of the prologue only if the part that changed it is kept.
static bool commit(struct builder *builder, const struct mark *mark, bool matched,
                   const struct prologue *copy, struct prologue *prologue) {
    matched = match_commit(builder, mark, matched && operands_exist(builder, copy));
    *prologue = matched ? *copy : *prologue;
    return matched;
}

struct prologue prologue_match(struct builder *builder, const struct value *input) {
    struct prologue prologue = prologue_plain(input), copy = prologue;
    if (input->type != GGML_TYPE_F32) {
        return prologue;
    }
    struct mark mark = match_mark(builder);
    if (!commit(builder, &mark, recompute_norm(builder, input, &copy), &copy, &prologue)) {
        copy = prologue;
        commit(builder, &mark, take_glu(builder, input, &copy), &copy, &prologue);
    }
    if (prologue.centres) {
        return prologue;
    }
    mark = match_mark(builder);
    copy = prologue;
    commit(builder, &mark, (prologue.norms ? recompute_head : take_head)(builder, &copy), &copy, &prologue);
    return prologue;
}

bool prologue_is_plain(const struct prologue *prologue) {
    return !prologue->norms && !prologue_gates(prologue) && !prologue->chain.length;
}

const struct value *prologue_gates(const struct prologue *prologue) {
    return prologue->glu.variant == NO_GLU ? NULL : &prologue->gates;
}

void prologue_specialise(const struct prologue *prologue, uint64_t kept, struct gpu_kernel *kernel) {
    kernel->constants[PROLOGUE_GLU_CONSTANT] = prologue->glu.variant;
    kernel->constants[PROLOGUE_SPAN_CONSTANT] = (uint32_t)prologue->span;
    kernel->constants[PROLOGUE_KEPT_CONSTANT] = (uint32_t)kept;
    kernel->constants[PROLOGUE_NORMS_CONSTANT] = prologue->norms;
    kernel->constants[PROLOGUE_CENTRES_CONSTANT] = prologue->centres;
    kernel->constants[PROLOGUE_GAIN_CONSTANT] = prologue->gain != NULL;
    chain_specialise(&prologue->chain, kernel, PROLOGUE_CHAIN_CONSTANT);
}

prologue_arguments prologue_bind(struct builder *builder, const struct prologue *prologue, uint64_t first,
                                 uint64_t count) {
    bind_value(builder, ACCESS_READ, &prologue->values);
    bind_value(builder, ACCESS_READ, prologue_gates(prologue));
    prologue_arguments arguments = {.gain = bind_value(builder, ACCESS_READ, prologue->gain),
                                    .epsilon = prologue->epsilon,
                                    .inner_epsilon = prologue->inner_epsilon,
                                    .alpha = prologue->glu.alpha,
                                    .limit = prologue->glu.limit};
    const struct chain_columns columns = {(uint64_t)prologue->values.ne[0], first, count};
    chain_bind(builder, &prologue->chain, &columns, &columns, arguments.operands, arguments.parameters);
    return arguments;
}

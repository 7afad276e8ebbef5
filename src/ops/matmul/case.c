// The cases that matmul's variants are self-tested and timed on. Each part of a descriptor becomes the ggml
// nodes that it stands for, and those give the reference.
#include <math.h>

#include "cases/variant_case.h"
#include "ops/matmul/implicit.h"
#include "ops/matmul/kernels.h"

#define EXPERTS 3
#define USED 2
#define HELPER_TOKENS 3
#define PICKING_TOKENS 2
// With fewer results, one that happens to cancel would decide the error.
#define LEAST_ROWS 32
#define LEAST_ACTIVATED_ROWS 128
// These are enough for the GEMM's loops to come round, and for the widest team of the GEMV kernel.
#define GEMM_K 768
#define GEMV_K 4352

// Parameters are arguments, not constants, so the case has its own, at which every function bends.
static struct ggml_tensor *activate(struct ggml_context *context, struct ggml_tensor *x,
                                    struct activation *activation) {
    float *parameters = activation->parameters;
    parameters[0] = activation->function == ACTIVATION_CLAMP ? -0.75F : 0.75F;
    parameters[1] = activation->function == ACTIVATION_CLAMP ? 1.5F : 0.125F;
#define FUNCTION_CASE(name, build) \
    case ACTIVATION_##name: return build(context, x);
    switch (activation->function) {
        CHAIN_FUNCTIONS(FUNCTION_CASE)
    case ACTIVATION_SCALE: return ggml_scale_bias(context, x, parameters[0], parameters[1]);
    case ACTIVATION_CLAMP: return ggml_clamp(context, x, parameters[0], parameters[1]);
    case ACTIVATION_LEAKY_RELU: return ggml_leaky_relu(context, x, parameters[0], false);
    case ACTIVATION_SQR: return ggml_sqr(context, x);
    case ACTIVATION_SQRT: return ggml_sqrt(context, x);
    default: GGML_ABORT("a chain has no step for function %u", activation->function);
    }
}

static struct ggml_tensor *operand_for(struct variant_case *c, const struct chain_step *step,
                                       const struct ggml_tensor *x, int64_t experts) {
    const uint32_t broadcast = step->broadcast;
    const bool has_rows = broadcast != OPERAND_SCALAR && broadcast != OPERAND_PER_COLUMN;
    const bool has_columns = broadcast == OPERAND_PER_COLUMN || broadcast == OPERAND_PER_ELEMENT;
    const bool is_factor = step->kind == STEP_MUL || step->kind == STEP_DIV;
    const int64_t columns = has_columns ? x->ne[1] : broadcast == OPERAND_PER_EXPERT ? experts : 1;
    return CASE_INPUT(&c->seeded, {has_rows ? x->ne[0] : 1, columns, has_columns ? x->ne[2] : 1},
                      .least = is_factor ? 0.5F : -1, .most = is_factor ? 1.5F : 1);
}

// Applies the steps from `begin` up to `end` to x, and gives them new operands. `routed` is the MUL_MAT_ID
// node before them, or NULL.
static struct ggml_tensor *build_steps(struct variant_case *c, struct ggml_tensor *x, struct chain *chain,
                                       int begin, int end, const struct ggml_tensor *routed) {
    struct ggml_context *context = c->seeded.context;
    struct ggml_tensor *gate = NULL;
    for (int i = begin; i < end; i++) {
        GGML_ASSERT(i >= 0);
        struct chain_step *step = &chain->steps[i];
        if (step->kind == STEP_ACTIVATE) {
            x = activate(context, x, &step->activation);
            continue;
        }
        struct ggml_tensor *operand = operand_for(c, step, x, routed ? routed->src[0]->ne[2] : 0);
        step->operand = case_value(c, operand);
        switch (step->kind) {
        case STEP_SUB: x = ggml_sub(context, x, operand); break;
        case STEP_MUL: x = ggml_mul(context, x, operand); break;
        case STEP_DIV: x = ggml_div(context, x, operand); break;
        case STEP_GATE: gate = ggml_sigmoid(context, operand); break;
        case STEP_ADD_GATED: x = ggml_add(context, x, ggml_mul(context, operand, gate)); break;
        default:
            x = routed && step->broadcast == OPERAND_PER_EXPERT
                    ? ggml_add_id(context, x, operand, routed->src[2])
                    : ggml_add(context, x, operand);
        }
    }
    return x;
}

// `gain` may be NULL.
static struct ggml_tensor *build_norm(struct ggml_context *context, struct ggml_tensor *x,
                                      const struct prologue *prologue, float epsilon,
                                      struct ggml_tensor *gain) {
    struct ggml_tensor *spans =
        ggml_reshape_2d(context, x, prologue->span, ggml_nelements(x) / prologue->span);
    spans = (prologue->centres ? ggml_norm : ggml_rms_norm)(context, spans, epsilon);
    return ggml_reshape(context, gain ? ggml_mul(context, spans, gain) : spans, x);
}

static struct ggml_tensor *build_glu(struct ggml_context *context, struct ggml_tensor *gates,
                                     struct ggml_tensor *up, struct glu *glu) {
    glu->alpha = 1.5F;
    glu->limit = 0.75F;
    switch (glu->variant) {
    case GLU_REGLU: return ggml_reglu_split(context, gates, up);
    case GLU_GEGLU: return ggml_geglu_split(context, gates, up);
    case GLU_GEGLU_ERF: return ggml_geglu_erf_split(context, gates, up);
    case GLU_GEGLU_QUICK: return ggml_geglu_quick_split(context, gates, up);
    case GLU_SWIGLU_OAI: return ggml_swiglu_oai(context, gates, up, glu->alpha, glu->limit);
    case GLU_SIGMOID: return ggml_mul(context, up, ggml_sigmoid(context, gates));
    case GLU_SWIGLU_CLAMP:
        return ggml_swiglu_split(context, ggml_clamp(context, gates, -INFINITY, glu->limit),
                                 ggml_clamp(context, up, -glu->limit, glu->limit));
    default: return ggml_swiglu_split(context, gates, up);
    }
}

// Gives `value` new elements of its type and alignment, and returns them as f32.
static struct ggml_tensor *build_columns(struct variant_case *c, const int64_t ne[3], float least, float most,
                                         struct value *value) {
    const bool is_aligned = value_rows_aligned(value, 4 * ggml_type_size(value->type));
    struct ggml_tensor *x = CASE_INPUT(&c->seeded, {ne[0], ne[1], ne[2]}, value->type,
                                       is_aligned ? LAYOUT_CONTIGUOUS : LAYOUT_MISALIGNED, least, most);
    *value = *case_value(c, x);
    return x->type == GGML_TYPE_F32 ? x : ggml_cast(c->seeded.context, x, GGML_TYPE_F32);
}

// Whether the input grows in proportion to the gain, or without a norm to the values.
static bool is_linear(const struct prologue *prologue) {
    return !prologue->chain.length && (!prologue->norms || prologue->gain) &&
           prologue->glu.variant != GLU_SWIGLU_OAI && prologue->glu.variant != GLU_SWIGLU_CLAMP;
}

// Gives the prologue new operands, and returns the matmul's input. `size` is 1 unless the prologue is linear.
static struct ggml_tensor *build_prologue(struct variant_case *c, const int64_t ne[3], float size,
                                          struct prologue *prologue) {
    struct seeded_case *seeded = &c->seeded;
    const float peak = prologue->norms ? 1 : size;
    struct ggml_tensor *x = build_columns(c, ne, prologue->centres ? 0 : -peak, peak, &prologue->values);
    prologue->epsilon = 0.125F;
    prologue->inner_epsilon = 0.25F;
    if (prologue->norms == 2 && !prologue->centres) {
        x = build_norm(seeded->context, x, prologue, prologue->inner_epsilon, NULL);
    }
    x = build_steps(c, x, &prologue->chain, 0, chain_head(&prologue->chain), NULL);
    if (prologue->norms) {
        struct ggml_tensor *gain =
            prologue->gain ? CASE_INPUT(seeded, {prologue->span}, .least = -size, .most = size) : NULL;
        prologue->gain = case_value(c, gain);
        x = build_norm(seeded->context, x, prologue, prologue->epsilon, gain);
    }
    if (prologue_gates(prologue)) {
        x = build_glu(seeded->context, build_columns(c, ne, -1, 1, &prologue->gates), x, &prologue->glu);
    }
    return build_steps(c, x, &prologue->chain, chain_head(&prologue->chain), prologue->chain.length, NULL);
}

// Gives the epilogue new operands, and returns the result. A combine has one token.
static struct ggml_tensor *build_epilogue(struct variant_case *c, struct ggml_tensor *sums,
                                          struct epilogue *epilogue) {
    struct ggml_context *context = c->seeded.context;
    struct chain *chain = &epilogue->chain;
    const struct ggml_tensor *routed = sums->src[2] ? sums : NULL;
    struct ggml_tensor *x = build_steps(c, sums, chain, 0, chain_head(chain), routed);
    if (epilogue->slot_weights) {
        struct ggml_tensor *weights = CASE_INPUT(&c->seeded, {1, x->ne[1]}, .least = 0.5F, .most = 1);
        epilogue->slot_weights = case_value(c, weights);
        x = ggml_sum_rows(context,
                          ggml_cont(context, ggml_transpose(context, ggml_mul(context, x, weights))));
        x = ggml_cont_1d(context, x, sums->ne[0]);
    }
    return build_steps(c, x, chain, chain_head(chain), chain->length, routed);
}

// Gives the gate new weights and operands, and returns the GLU. `sums` is the matmul's node.
static struct ggml_tensor *build_gate(struct variant_case *c, const struct ggml_tensor *sums,
                                      struct ggml_tensor *up, struct ggml_tensor *weights,
                                      struct gate *gate) {
    struct ggml_context *context = c->seeded.context;
    struct ggml_tensor *input = sums->src[1], *ids = sums->src[2];
    struct ggml_tensor *gates =
        ids ? ggml_mul_mat_id(context, weights, input, ids) : ggml_mul_mat(context, weights, input);
    gate->weights = case_value(c, weights);
    gates = build_steps(c, gates, &gate->chain, 0, gate->chain.length, ids ? gates : NULL);
    return build_glu(context, gates, up, &gate->glu);
}

static struct ggml_tensor *build_matmul(struct variant_case *c, struct ggml_tensor *weights,
                                        struct ggml_tensor *input, struct ggml_tensor *ids,
                                        struct matmul *matmul) {
    matmul->weights = case_value(c, weights);
    matmul->input = &matmul->prologue.values;
    matmul->ids = case_value(c, ids);
    return ids ? ggml_mul_mat_id(c->seeded.context, weights, input, ids)
               : ggml_mul_mat(c->seeded.context, weights, input);
}

static bool has_activation(const struct chain *chain) {
    bool found = false;
    for (int i = 0; i < chain->length; i++) {
        found |= chain->steps[i].kind == STEP_ACTIVATE;
    }
    return found;
}

// A little more than one workgroup's rows and tokens. The conversion and the grouping are built for the real
// K and the real number of slots, so their case has those, and few rows and tokens instead.
void matmul_self_test_case(struct variant_case *c, const void *problem, void *configured,
                           void *small_problem) {
    const struct matmul *original = problem;
    struct matmul_config *config = configured;
    struct matmul *matmul = small_problem;
    struct seeded_case *seeded = &c->seeded;
    // A kernel that runs the prologue is built for the length of its columns.
    const bool runs_prologue = config->reads_input && config->kernel.constants[PROLOGUE_KEPT_CONSTANT];
    const int64_t most_k = runs_prologue || c->is_for_helpers ? INT32_MAX : config->is_gemm ? GEMM_K : GEMV_K;
    const int64_t k = (int64_t)min_u64(original->weights->ne[0], most_k);
    *matmul = (struct matmul){.format = original->format,
                              .prologue = k == original->weights->ne[0] ? original->prologue
                                                                        : prologue_plain(original->input),
                              .epilogue = original->epilogue};
    config->split_k = (uint32_t)min_u64(config->split_k, 2);

    const bool activates = has_activation(&matmul->epilogue.chain) || matmul->epilogue.gate.weights;
    const uint64_t block_rows = c->is_for_helpers ? 1 : config->block_rows;
    const int64_t m = (int64_t)max_u64(block_rows, activates ? LEAST_ACTIVATED_ROWS : LEAST_ROWS) + 4;
    const bool has_tiles = config->is_gemm || config->is_grouped;
    const int64_t tokens = c->is_for_helpers && has_tiles ? HELPER_TOKENS : config->block_tokens + has_tiles;
    const int64_t used =
        original->ids && (matmul->epilogue.slot_weights || c->is_for_helpers) ? original->ids->ne[0] : USED;
    const int64_t matrices = original->ids ? (int64_t)max_u64(used, EXPERTS) : 1;

    // Before an activation the sums are near 1, whatever the prologue. Larger ones would saturate it, and
    // hide all but their rounding.
    const float peak = activates ? 4 / sqrtf((float)k) : 1;
    // Subnormal scales make the weights tiny. The input must make up for that, or an epilogue would drown
    // them.
    const float tiny_peak = subnormal_scales_peak(matmul->format.type);
    const bool amplifies = tiny_peak > 0 && is_linear(&matmul->prologue);
    const enum fill fill = amplifies || !(matmul->epilogue.chain.length || activates) ? FILL_SUBNORMAL_SCALES
                                                                                      : FILL_RANDOM_BLOCKS;
    struct ggml_tensor *weights = CASE_INPUT(seeded, {k, m, matrices}, matmul->format.type, .least = peak / 4,
                                             .most = peak, .fill = fill);
    struct ggml_tensor *ids = NULL;
    if (config->picks_experts) {
        struct ggml_tensor *scores = CASE_INPUT(seeded, {matrices, PICKING_TOKENS});
        struct ggml_tensor *biases = original->biases ? CASE_INPUT(seeded, {matrices}) : NULL;
        matmul->scores = case_value(c, scores);
        matmul->biases = case_value(c, biases);
        ids = ggml_argsort_top_k(seeded->context, biases ? ggml_add(seeded->context, scores, biases) : scores,
                                 (int)used);
    } else if (original->ids) {
        ids = CASE_INPUT(seeded, {used, tokens}, GGML_TYPE_I32, .most = (float)matrices - 1,
                         .fill = FILL_CYCLE, .step = 1);
    }
    const int64_t columns[3] = {k, !ids ? tokens : config->picks_experts ? 1 : used, ids ? ids->ne[1] : 1};
    struct ggml_tensor *input =
        build_prologue(c, columns, amplifies ? peak / tiny_peak : 1, &matmul->prologue);
    struct ggml_tensor *sums = build_matmul(c, weights, input, ids, matmul);
    struct ggml_tensor *result = build_epilogue(c, sums, &matmul->epilogue);
    if (matmul->epilogue.gate.weights) {
        weights = CASE_INPUT(seeded, {k, m, matrices}, matmul->format.type, .least = peak / 4, .most = peak,
                             .fill = fill);
        result = build_gate(c, sums, result, weights, &matmul->epilogue.gate);
    }
    case_output(seeded, result);
    matmul->result = case_value(c, result);
}

uint32_t matmul_modes(const void *problem, const void *config) {
    (void)problem;
    return ((const struct matmul_config *)config)->split_k > 1;
}

// The experts are drawn evenly. In a model the weights come from memory, not from a cache, and kernels differ
// in how well they hide that latency.
void matmul_tuning_case(struct variant_case *c, const struct tuning_key *key, void *problem) {
    struct matmul *matmul = problem;
    struct seeded_case *seeded = &c->seeded;
    const int64_t k = (int64_t)key->sizes[KEY_K], matrices = (int64_t)key->sizes[KEY_MATRICES];
    const int64_t tokens = (int64_t)key->sizes[KEY_TOKENS], used = (int64_t)key->sizes[KEY_USED];
    struct ggml_tensor *weights = CASE_INPUT(seeded, {k, (int64_t)key->sizes[KEY_M], matrices}, key->type);
    struct ggml_tensor *input = CASE_INPUT(seeded, {k, used ? 1 : tokens, used ? tokens : matrices});
    struct ggml_tensor *ids =
        used ? CASE_INPUT(seeded, {used, tokens}, GGML_TYPE_I32, .most = (float)matrices - 1) : NULL;
    *matmul = (struct matmul){.prologue = prologue_plain(case_value(c, input)),
                              .least_precision = (enum input_type)key->sizes[KEY_PRECISION]};
    matmul->result = case_value(c, build_matmul(c, weights, input, ids, matmul));
    weights_format(&c->builder, matmul->weights, &matmul->format);
    c->is_cold = true;
}

// Fills in the patches and the filters of a CONV_3D node.
static void describe_implicit(struct variant_case *c, const struct ggml_tensor *node, int64_t channels,
                              struct implicit_gemm *gemm) {
    const struct value *kernel = case_value(c, node->src[0]);
    gemm->patches = patches_of_pixels(case_value(c, node->src[1]), 3, channels);
    for (int i = 0; i < 3; i++) {
        struct patches_axis *axis = &gemm->patches.axes[i];
        *axis = (struct patches_axis){
            axis->size,         axis->stride,           kernel->ne[i],         node->ne[i],
            node->op_params[i], node->op_params[6 + i], node->op_params[3 + i]};
    }
    const struct value filters =
        value_packed(kernel->type, (int64_t[4]){patches_length(&gemm->patches), kernel->ne[3] / channels}, 0);
    gemm->filters = value_laid_over(&filters, kernel);
}

// Two images, with a little more than one workgroup's places and filters, and a few steps of K.
void implicit_self_test_case(struct variant_case *c, const void *problem, void *configured,
                             void *small_problem) {
    const struct implicit_gemm *original = problem;
    const struct implicit_config *config = configured;
    struct implicit_gemm *gemm = small_problem;
    struct seeded_case *seeded = &c->seeded;
    const uint32_t *constants = config->kernel.constants;
    const int padding = (int)constants[IMPLICIT_PADDED_CONSTANT], filters = (int)config->block_columns + 3;
    const int channels = constants[IMPLICIT_WIDE_FILTERS_CONSTANT] ? 22 : 23, batch = 2;
    const float peak = 4 / sqrtf(12.0F * (float)channels);
    struct ggml_tensor *kernel = CASE_INPUT(seeded, {3, 2, 2, (int64_t)channels * filters},
                                            original->filters.type, .least = -peak, .most = peak);
    struct ggml_tensor *image = CASE_INPUT(
        seeded, {config->block_rows / 4 + 5, 4, 3, (int64_t)channels * batch}, original->patches.image->type);
    struct ggml_tensor *sums = ggml_conv_3d_direct(seeded->context, kernel, image, 2, 1, 1, padding, padding,
                                                   padding, 1, 2, 1, channels, batch, filters);
    *gemm = (struct implicit_gemm){.epilogue = original->epilogue};
    describe_implicit(c, sums, channels, gemm);
    struct ggml_tensor *result =
        build_epilogue(c, ggml_reshape_2d(seeded->context, sums, patches_places(&gemm->patches), sums->ne[3]),
                       &gemm->epilogue);
    case_output(seeded, result);
    gemm->result = case_value(c, result);
}

// A kernel of 2x2 on an image that is 64 places wide.
void implicit_tuning_case(struct variant_case *c, const struct tuning_key *key, void *problem) {
    struct implicit_gemm *gemm = problem;
    struct seeded_case *seeded = &c->seeded;
    const int channels = (int)divide_up(key->sizes[IMPLICIT_KEY_K], 4),
              filters = (int)key->sizes[IMPLICIT_KEY_COLUMNS];
    const int padding = (int)key->sizes[IMPLICIT_KEY_PADDED];
    const int64_t height = (int64_t)divide_up(key->sizes[IMPLICIT_KEY_ROWS], 64) + 1;
    struct ggml_tensor *kernel = CASE_INPUT(seeded, {2, 2, 1, (int64_t)channels * filters}, key->type);
    struct ggml_tensor *image = CASE_INPUT(seeded, {65 - 2 * padding, height, 1, channels});
    struct ggml_tensor *sums = ggml_conv_3d_direct(seeded->context, kernel, image, 1, 1, 1, padding, 0, 0, 1,
                                                   1, 1, channels, 1, filters);
    *gemm = (struct implicit_gemm){.result = case_value(c, sums),
                                   .least_precision = (enum input_type)key->sizes[IMPLICIT_KEY_PRECISION]};
    describe_implicit(c, sums, channels, gemm);
}

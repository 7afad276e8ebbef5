// The self-test of a product's kernel: a little more than one workgroup's rows and tokens.
#include <math.h>

#include "ops/matmul/kernels.h"
#include "select/self_test.h"

enum { WEIGHTS, VALUES, IDS, GATES, GAIN, ROUTER }; // the last: logits, or the slots' weights

#define EXPERTS 3
#define USED 2
#define LEAST_ROWS 32 // with fewer results, one that happens to cancel would decide the error
// Enough for the tiles' loops to come round, and for the widest team of the matrix-vector kernel.
#define GEMM_K 768
#define GEMV_K 4352

struct subject {
    const struct matmul *matmul;
    const struct matmul_config *config;
    struct prologue prologue; // plain unless the kernel works it out
};

// The sum of a token's slots is one product with rows that run through all of its experts.
static struct value cut_into_slots(const struct value *whole, int dim, int64_t slots) {
    struct value parts = *whole;
    parts.ne[0] /= slots;
    parts.ne[dim] = slots;
    parts.nb[dim] = ggml_row_size(parts.type, parts.ne[0]);
    return parts;
}

static void emit(struct builder *builder, struct node *node, const void *context) {
    const struct subject *subject = context;
    const struct value *gates = node_source(node, GATES);
    struct value weights = *node_source(node, WEIGHTS), slot_weights;
    struct matmul matmul = {.format = subject->matmul->format,
                            .weights = &weights,
                            .ids = node_source(node, IDS),
                            .result = node->result,
                            .input = &matmul.prologue.values,
                            .logits = node_source(node, ROUTER),
                            .prologue = subject->prologue};
    matmul.prologue.values = *node_source(node, VALUES);
    matmul.prologue.gates = gates ? *gates : (struct value){0};
    matmul.prologue.gain = node_source(node, GAIN);
    if (subject->matmul->epilogue.slot_weights) {
        const int64_t slots = matmul.ids->ne[0];
        slot_weights = cut_into_slots(node_source(node, ROUTER), 1, slots);
        matmul.epilogue.slot_weights = &slot_weights;
        weights = cut_into_slots(&weights, 2, slots);
        matmul.prologue.values = cut_into_slots(&matmul.prologue.values, 1, slots);
        matmul.prologue.gates = gates ? cut_into_slots(gates, 1, slots) : matmul.prologue.gates;
    }
    struct matmul_config config = *subject->config;
    config.split_k = 1;
    matmul_emit(builder, &matmul, &config);
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double apply_gate(const struct glu *glu, double gate, double up) {
    const double capped = fmin(gate, glu->limit), bounded = fmax(fmin(up, glu->limit), -glu->limit);
    switch (glu->variant) {
    case GLU_REGLU: return fmax(gate, 0) * up;
    case GLU_GEGLU: // within 5e-4 of the exact form
    case GLU_GEGLU_ERF: return gate * (1 + erf(gate / sqrt(2))) / 2 * up;
    case GLU_GEGLU_QUICK: return gate * sigmoid(1.702 * gate) * up;
    case GLU_SWIGLU_OAI: return capped * sigmoid(glu->alpha * capped) * (bounded + 1);
    case GLU_SWIGLU_CLAMP: return capped * sigmoid(capped) * bounded;
    case GLU_SIGMOID: return sigmoid(gate) * up;
    default: return gate * sigmoid(gate) * up;
    }
}

static void normalise(float *values, const float *gain, int64_t span, double epsilon) {
    double squares = 0;
    for (int64_t i = 0; i < span; i++) {
        squares += (double)values[i] * values[i];
    }
    for (int64_t i = 0; i < span; i++) {
        values[i] *= (float)(gain[i] / sqrt(squares / (double)span + epsilon));
    }
}

static void apply_prologue(struct ggml_tensor *const sources[], const struct prologue *prologue) {
    const struct ggml_tensor *gain = sources[GAIN], *gates = sources[GATES];
    float *values = sources[VALUES]->data;
    const int64_t count = ggml_nelements(sources[VALUES]);
    for (int64_t i = 0; gain && i < count; i += gain->ne[0]) {
        normalise(values + i, gain->data, gain->ne[0], prologue->epsilon);
    }
    for (int64_t i = 0; gates && i < count; i++) {
        values[i] = (float)apply_gate(&prologue->glu, ((const float *)gates->data)[i], values[i]);
    }
}

static void weigh_slots(struct ggml_tensor *values, const struct ggml_tensor *weights) {
    for (int64_t i = 0; i < values->ne[0]; i++) {
        ((float *)values->data)[i] *= ((const float *)weights->data)[i * weights->ne[0] / values->ne[0]];
    }
}

static void pick_experts(struct ggml_tensor *ids, const float logits[EXPERTS]) {
    for (int32_t expert = 0; expert < EXPERTS; expert++) {
        int rank = 0;
        for (int other = 0; other < EXPERTS; other++) {
            rank += logits[other] > logits[expert];
        }
        if (rank < USED) {
            ((int32_t *)ids->data)[rank] = expert;
        }
    }
}

static void adjust(struct ggml_tensor *const sources[], const void *context) {
    const struct subject *subject = context;
    apply_prologue(sources, &subject->prologue);
    if (subject->matmul->epilogue.slot_weights) {
        weigh_slots(sources[VALUES], sources[ROUTER]);
    } else if (subject->config->picks_experts) {
        pick_experts(sources[IDS], sources[ROUTER]->data);
    }
}

bool matmul_passes_self_test(struct builder *builder, const struct matmul *matmul,
                             const struct matmul_config *config) {
    // A kernel that feeds itself is built for the depth of its columns.
    const bool fuses_prologue = config->reads_input && config->kernel.constants[PROLOGUE_KEPT_CONSTANT];
    struct subject subject = {matmul, config,
                              fuses_prologue ? matmul->prologue : prologue_plain(matmul->input)};
    struct matmul_config bare = *config;
    subject.config = &bare;
    subject.prologue.chain = (struct chain){0};
    subject.prologue.norms = subject.prologue.gain != NULL;
    epilogue_specialise(&(struct epilogue){0}, &bare.kernel);
    if (fuses_prologue) {
        prologue_specialise(&subject.prologue, bare.kernel.constants[PROLOGUE_KEPT_CONSTANT], &bare.kernel);
    }
    subject.prologue.epsilon = 0.125F;
    subject.prologue.glu.alpha = 1.5F;
    subject.prologue.glu.limit = 0.75F;

    const int64_t most_depth = fuses_prologue ? INT32_MAX : config->is_gemm ? GEMM_K : GEMV_K;
    const int64_t depth = (int64_t)min_u64(matmul->weights->ne[0], most_depth);
    const int64_t rows = (int64_t)max_u64(config->block_rows, LEAST_ROWS) + 4;
    const int64_t tokens = config->block_tokens + config->is_gemm;
    struct self_test test = {
        .kernel = bare.kernel,
        .op = OP_MUL_MAT,
        .sources = {{matmul->format.type, {depth, rows}}, {GGML_TYPE_F32, {depth, tokens}}},
        .result.ne = {rows, tokens},
        .emit = emit,
        .adjust = adjust,
        .context = &subject};
    if (matmul->epilogue.slot_weights) {
        const int32_t slots = (int32_t)matmul->ids->ne[0];
        test.sources[WEIGHTS].ne[0] = test.sources[VALUES].ne[0] = depth * slots;
        test.sources[IDS] = (struct self_test_operand){GGML_TYPE_I32, {slots}, .step = 1, .modulus = slots};
        test.sources[ROUTER] = (struct self_test_operand){GGML_TYPE_F32, {slots}, 0.5F, 1};
    } else if (matmul->ids) {
        test.op = OP_MUL_MAT_ID;
        test.sources[WEIGHTS].ne[2] = EXPERTS;
        test.sources[VALUES] = (struct self_test_operand){GGML_TYPE_F32, {depth, USED, tokens}};
        test.sources[IDS] =
            (struct self_test_operand){GGML_TYPE_I32, {USED, tokens}, .step = 1, .modulus = EXPERTS};
        test.result = (struct self_test_operand){GGML_TYPE_F32, {rows, USED, tokens}};
    }
    if (config->picks_experts) {
        test.sources[ROUTER] = (struct self_test_operand){GGML_TYPE_F32, {EXPERTS}};
    }
    if (prologue_gates(&subject.prologue)) {
        test.sources[GATES] = test.sources[VALUES];
    }
    if (subject.prologue.gain) {
        test.sources[GAIN] = (struct self_test_operand){GGML_TYPE_F32, {subject.prologue.gain->ne[0]}};
    }
    return builder_trusts(builder, &test);
}

// The self-test of a product's kernel: a little more than one workgroup's rows and tokens.
#include <math.h>

#include "ops/matmul/problem.h"
#include "select/self_test.h"

enum { WEIGHTS, VALUES, IDS, GATES, GAIN, ROUTER }; // the last: logits, or the slots' weights

#define EXPERTS 3
#define USED 2
#define LEAST_ROWS 32 // with fewer results, one that happens to cancel would decide the error
// Enough for the tiles' loops to come round, and for the widest team of the matrix-vector kernel.
#define TILED_DEPTH 768
#define MATVEC_DEPTH 4352

struct subject {
    const struct problem *problem;
    const struct method *method;
    struct feed feed; // plain unless the kernel works it out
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
    struct value weights = *node_source(node, WEIGHTS);
    struct problem problem = {.format = subject->problem->format,
                              .weights = &weights,
                              .ids = node_source(node, IDS),
                              .result = node->result,
                              .input = &problem.feed.values,
                              .logits = node_source(node, ROUTER),
                              .feed = subject->feed};
    problem.feed.values = *node_source(node, VALUES);
    problem.feed.gates = gates ? *gates : (struct value){0};
    problem.feed.gain = node_source(node, GAIN);
    if (subject->problem->slots.weights) {
        const int64_t slots = problem.ids->ne[0];
        problem.slots.weights = node_source(node, ROUTER);
        weights = cut_into_slots(&weights, 2, slots);
        problem.feed.values = cut_into_slots(&problem.feed.values, 1, slots);
        problem.feed.gates = gates ? cut_into_slots(gates, 1, slots) : problem.feed.gates;
    }
    struct method method = *subject->method;
    method.splits = 1;
    problem_emit(builder, &problem, &method);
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

static void apply_feed(struct value *const sources[], const struct feed *feed) {
    const struct value *gain = sources[GAIN], *gates = sources[GATES];
    float *values = sources[VALUES]->data;
    const int64_t count = value_elements(sources[VALUES]);
    for (int64_t i = 0; gain && i < count; i += gain->ne[0]) {
        normalise(values + i, gain->data, gain->ne[0], feed->epsilon);
    }
    for (int64_t i = 0; gates && i < count; i++) {
        values[i] = (float)apply_gate(&feed->glu, ((const float *)gates->data)[i], values[i]);
    }
}

static void weigh_slots(struct value *values, const struct value *weights) {
    for (int64_t i = 0; i < values->ne[0]; i++) {
        ((float *)values->data)[i] *= ((const float *)weights->data)[i * weights->ne[0] / values->ne[0]];
    }
}

static void pick_experts(struct value *ids, const float logits[EXPERTS]) {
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

static void adjust(struct value *const sources[], const void *context) {
    const struct subject *subject = context;
    apply_feed(sources, &subject->feed);
    if (subject->problem->slots.weights) {
        weigh_slots(sources[VALUES], sources[ROUTER]);
    } else if (subject->method->picks_experts) {
        pick_experts(sources[IDS], sources[ROUTER]->data);
    }
}

bool method_is_trusted(struct builder *builder, const struct problem *problem, const struct method *method) {
    // A kernel that feeds itself is built for the depth of its columns.
    const bool feeds_itself = method->reads_feed && method->kernel.constants[FEED_KEPT_CONSTANT];
    struct subject subject = {problem, method, feeds_itself ? problem->feed : feed_plain(problem->input)};
    subject.feed.epsilon = 0.125F;
    subject.feed.glu.alpha = 1.5F;
    subject.feed.glu.limit = 0.75F;

    const int64_t most_depth = feeds_itself ? INT32_MAX : method->is_tiled ? TILED_DEPTH : MATVEC_DEPTH;
    const int64_t depth = (int64_t)min_u64(problem->weights->ne[0], most_depth);
    const int64_t rows = (int64_t)max_u64(method->block_rows, LEAST_ROWS) + 4;
    const int64_t tokens = method->block_tokens + method->is_tiled;
    struct self_test test = {
        .kernel = method->kernel,
        .op = OP_MUL_MAT,
        .sources = {{problem->format.type, {depth, rows}}, {GGML_TYPE_F32, {depth, tokens}}},
        .result.ne = {rows, tokens},
        .emit = emit,
        .adjust = adjust,
        .context = &subject};
    if (problem->slots.weights) {
        const int32_t slots = (int32_t)problem->ids->ne[0];
        test.sources[WEIGHTS].ne[0] = test.sources[VALUES].ne[0] = depth * slots;
        test.sources[IDS] = (struct self_test_operand){GGML_TYPE_I32, {slots}, .step = 1, .modulus = slots};
        test.sources[ROUTER] = (struct self_test_operand){GGML_TYPE_F32, {slots}, 0.5F, 1};
    } else if (problem->ids) {
        test.op = OP_MUL_MAT_ID;
        test.sources[WEIGHTS].ne[2] = EXPERTS;
        test.sources[VALUES] = (struct self_test_operand){GGML_TYPE_F32, {depth, USED, tokens}};
        test.sources[IDS] =
            (struct self_test_operand){GGML_TYPE_I32, {USED, tokens}, .step = 1, .modulus = EXPERTS};
        test.result = (struct self_test_operand){GGML_TYPE_F32, {rows, USED, tokens}};
    }
    if (method->picks_experts) {
        test.sources[ROUTER] = (struct self_test_operand){GGML_TYPE_F32, {EXPERTS}};
    }
    if (feed_gates(&subject.feed)) {
        test.sources[GATES] = test.sources[VALUES];
    }
    if (subject.feed.gain) {
        test.sources[GAIN] = (struct self_test_operand){GGML_TYPE_F32, {subject.feed.gain->ne[0]}};
    }
    return builder_trusts(builder, &test);
}

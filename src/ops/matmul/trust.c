// The self-test of a product's kernel: a little more than one workgroup's rows and tokens.
#include <math.h>

#include "ops/matmul/problem.h"
#include "ops/self_test.h"

enum { WEIGHTS, VALUES, IDS, GATES, GAIN };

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

static void emit(struct planner *planner, struct node *node, const void *context) {
    const struct subject *subject = context;
    const struct ggml_tensor *values = node_source(node, VALUES), *gates = node_source(node, GATES);
    struct problem problem = {.format = subject->problem->format,
                              .weights = node_source(node, WEIGHTS),
                              .ids = node_source(node, IDS),
                              .result = node->tensor,
                              .input = values,
                              .feed = subject->feed};
    problem.feed.values = *values;
    problem.feed.gates = gates ? *gates : (struct ggml_tensor){0};
    problem.feed.gain = node_source(node, GAIN);
    struct method method = *subject->method;
    method.splits = 1;
    problem_emit(planner, &problem, &method);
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

static void apply_feed(struct ggml_tensor *const sources[], const void *context) {
    const struct feed *feed = &((const struct subject *)context)->feed;
    const struct ggml_tensor *gain = sources[GAIN], *gates = sources[GATES];
    float *values = sources[VALUES]->data;
    const int64_t count = ggml_nelements(sources[VALUES]);
    for (int64_t i = 0; gain && i < count; i += gain->ne[0]) {
        normalise(values + i, gain->data, gain->ne[0], feed->epsilon);
    }
    for (int64_t i = 0; gates && i < count; i++) {
        values[i] = (float)apply_gate(&feed->glu, ((const float *)gates->data)[i], values[i]);
    }
}

bool method_is_trusted(struct planner *planner, const struct problem *problem, const struct method *method) {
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
        .op = GGML_OP_MUL_MAT,
        .sources = {{problem->format.type, {depth, rows}}, {GGML_TYPE_F32, {depth, tokens}}},
        .result.ne = {rows, tokens},
        .emit = emit,
        .adjust = apply_feed,
        .context = &subject};
    if (problem->ids) {
        test.op = GGML_OP_MUL_MAT_ID;
        test.sources[WEIGHTS].ne[2] = EXPERTS;
        test.sources[VALUES] = (struct self_test_operand){GGML_TYPE_F32, {depth, USED, tokens}};
        test.sources[IDS] =
            (struct self_test_operand){GGML_TYPE_I32, {USED, tokens}, .step = 1, .modulus = EXPERTS};
        test.result = (struct self_test_operand){GGML_TYPE_F32, {rows, USED, tokens}};
    }
    if (feed_gates(&subject.feed)) {
        test.sources[GATES] = test.sources[VALUES];
    }
    if (subject.feed.gain) {
        test.sources[GAIN] = (struct self_test_operand){GGML_TYPE_F32, {subject.feed.gain->ne[0]}};
    }
    return planner_trusts(planner, &test);
}

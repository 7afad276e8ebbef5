#include "cases/elementwise.h"

#include <math.h>

#include "cases/elements.h"

// The index in `part` of element `index` of `whole`, over which `part` repeats.
static int64_t broadcast_index(const struct ggml_tensor *whole, int64_t index,
                               const struct ggml_tensor *part) {
    int64_t found = 0, stride = 1;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        found += index % whole->ne[dim] % part->ne[dim] * stride;
        stride *= part->ne[dim];
        index /= whole->ne[dim];
    }
    return found;
}

bool binary_reference(const struct ggml_tensor *node, float *const sources[], double *result) {
    const enum op op = tensor_op(node);
    for (int64_t i = 0, count = ggml_nelements(node); i < count; i++) {
        const double a = sources[0][i], b = sources[1][broadcast_index(node, i, node->src[1])];
        result[i] = op == OP_ADD ? a + b : op == OP_SUB ? a - b : op == OP_MUL ? a * b : a / b;
    }
    return true;
}

// An id of -1 is no expert, and adds nothing.
bool add_id_reference(const struct ggml_tensor *node, float *const sources[], double *result) {
    const int64_t width = node->ne[0];
    for (int64_t i = 0, count = ggml_nelements(node); i < count; i++) {
        const int64_t id = (int64_t)sources[2][i / width];
        result[i] = (double)sources[0][i] + (id < 0 ? 0 : sources[1][id * width + i % width]);
    }
    return true;
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double clamp(double x, double least, double most) {
    return x > most ? most : x < least ? least : x;
}

// Each under ggml's name for it, with its value at `x`. For a GLU, `x` is the gate.
// clang-format off
#define FUNCTIONS(X) \
    X(ABS, fabs(x)) \
    X(SGN, (x > 0) - (x < 0)) \
    X(NEG, -x) \
    X(STEP, x > 0) \
    X(TANH, tanh(x)) \
    X(ELU, x > 0 ? x : expm1(x)) \
    X(RELU, fmax(x, 0)) \
    X(SIGMOID, sigmoid(x)) \
    X(GELU, x * sigmoid(1.5957691216057308 * x * (1 + 0.044715 * x * x))) \
    X(GELU_QUICK, x * sigmoid(1.702 * x)) \
    X(GELU_ERF, x * erfc(-x / sqrt(2)) / 2) \
    X(SILU, x * sigmoid(x)) \
    X(HARDSWISH, x * clamp((x + 3) / 6, 0, 1)) \
    X(HARDSIGMOID, clamp((x + 3) / 6, 0, 1)) \
    X(EXP, exp(x)) \
    X(EXPM1, expm1(x)) \
    X(SOFTPLUS, fmax(x, 0) + log1p(exp(-fabs(x)))) \
    X(XIELU, (x > 0 ? p[2] * x * x : (expm1(fmin(x, p[4])) - x) * p[1]) + p[3] * x) \
    X(FLOOR, floor(x)) \
    X(CEIL, ceil(x)) \
    X(ROUND, round(x)) \
    X(TRUNC, trunc(x)) \
    X(SQR, x * x) \
    X(SQRT, sqrt(x)) \
    X(LOG, log(x)) \
    X(SIN, sin(x)) \
    X(COS, cos(x)) \
    X(SCALE, x * p[0] + p[1]) \
    X(CLAMP, fmax(fmin(x, p[1]), p[0])) \
    X(LEAKY_RELU, x > 0 ? x : x * p[0]) \
    X(REGLU, x > 0 ? x * up : 0) \
    X(GEGLU, apply_GELU(x, up, p) * up) \
    X(GEGLU_QUICK, apply_GELU_QUICK(x, up, p) * up) \
    X(GEGLU_ERF, apply_GELU_ERF(x, up, p) * up) \
    X(SWIGLU, apply_SILU(x, up, p) * up) \
    X(SWIGLU_OAI, fmin(x, p[3]) * sigmoid(p[2] * fmin(x, p[3])) * (clamp(up, -p[3], p[3]) + 1)) \
    X(SWIGLU_CLAMP, apply_SILU(fmin(x, p[3]), up, p) * clamp(up, -p[3], p[3]))
// clang-format on

// `up` is a GLU's second operand, and `p` the node's op_params as floats.
typedef double function(double x, double up, const float *p);

#define DEFINE_FUNCTION(name, value)                                  \
    static double apply_##name(double x, double up, const float *p) { \
        (void)up, (void)p;                                            \
        return value;                                                 \
    }
FUNCTIONS(DEFINE_FUNCTION)

static function *function_of(const struct ggml_tensor *node) {
#define FUNCTION_ENTRY(name, value) {#name, apply_##name},
    static const struct {
        const char *name;
        function *apply;
    } functions[] = {FUNCTIONS(FUNCTION_ENTRY)};
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (strcmp(functions[i].name, ggml_op_desc(node)) == 0) {
            return functions[i].apply;
        }
    }
    return NULL;
}

bool function_is_known(const struct ggml_tensor *node) {
    return function_of(node) != NULL;
}

bool unary_reference(const struct ggml_tensor *node, float *const sources[], double *result) {
    function *apply = function_of(node);
    float parameters[5];
    memcpy(parameters, node->op_params, sizeof parameters);
    for (int64_t i = 0, count = ggml_nelements(node); i < count; i++) {
        result[i] = apply(sources[0][i], 0, parameters);
    }
    return true;
}

// With one source, the gate is the first half of each row, or the second if word 1 is set.
bool glu_reference(const struct ggml_tensor *node, float *const sources[], double *result) {
    function *apply = function_of(node);
    float parameters[4];
    memcpy(parameters, node->op_params, sizeof parameters);
    const int64_t width = node->ne[0], swap = !sources[1] && node->op_params[1] ? width : 0;
    for (int64_t i = 0, count = ggml_nelements(node); i < count; i++) {
        const float *gate = sources[0] + i / width * node->src[0]->ne[0] + i % width;
        result[i] = apply(gate[swap], sources[1] ? sources[1][i] : gate[width - swap], parameters);
    }
    return true;
}

bool norm_reference(const struct ggml_tensor *node, float *const sources[], double *result) {
    const int64_t width = node->ne[0];
    const double epsilon = float64_parameter(node, 0);
    const enum op op = tensor_op(node);
    for (int64_t row = 0; row < ggml_nrows(node); row++, result += width) {
        const float *values = sources[0] + row * width;
        double mean = 0, squares = 0;
        for (int64_t i = 0; op == OP_NORM && i < width; i++) {
            mean += values[i] / (double)width;
        }
        for (int64_t i = 0; i < width; i++) {
            squares += (values[i] - mean) * (values[i] - mean);
        }
        const double divisor =
            op == OP_L2_NORM ? fmax(sqrt(squares), epsilon) : sqrt(squares / (double)width + epsilon);
        for (int64_t i = 0; i < width; i++) {
            result[i] = (values[i] - mean) / divisor;
        }
    }
    return true;
}

bool sum_rows_reference(const struct ggml_tensor *node, float *const sources[], double *result) {
    for (int64_t i = 0, count = ggml_nelements(node->src[0]); i < count; i++) {
        result[i / node->src[0]->ne[0]] += sources[0][i];
    }
    return true;
}

// Without a mask or sinks, as in a router.
bool soft_max_reference(const struct ggml_tensor *node, float *const sources[], double *result) {
    const int64_t width = node->ne[0];
    const double scale = float64_parameter(node, 0);
    for (int64_t row = 0; row < ggml_nrows(node); row++, result += width) {
        double largest = -INFINITY, sum = 0;
        for (int64_t i = 0; i < width; i++) {
            result[i] = sources[0][row * width + i] * scale;
            largest = fmax(largest, result[i]);
        }
        for (int64_t i = 0; i < width; i++) {
            result[i] = exp(result[i] - largest);
            sum += result[i];
        }
        for (int64_t i = 0; i < width; i++) {
            result[i] /= sum;
        }
    }
    return true;
}

bool argsort_reference(const struct ggml_tensor *node, float *const sources[], double *result) {
    const int64_t width = node->ne[0];
    const float sign = node->op_params[0] == GGML_SORT_ORDER_DESC ? -1 : 1;
    float (*pairs)[2] = calloc(width + 1, sizeof *pairs); // a key and its column
    if (!pairs) {
        return false;
    }
    for (int64_t row = 0; row < ggml_nrows(node); row++) {
        for (int64_t i = 0; i < width; i++) {
            pairs[i][0] = sign * sources[0][row * width + i];
            pairs[i][1] = (float)i;
        }
        qsort(pairs, width, sizeof *pairs, elements_ascending);
        for (int64_t i = 0; i < width; i++) {
            result[row * width + i] = pairs[i][1];
        }
    }
    free(pairs);
    return true;
}

bool copy_reference(const struct ggml_tensor *node, float *const sources[], double *result) {
    for (int64_t i = 0, count = ggml_nelements(node); i < count; i++) {
        result[i] = sources[0][i];
    }
    return true;
}

bool concat_reference(const struct ggml_tensor *node, float *const sources[], double *result) {
    int64_t runs[2] = {1, 1}; // the elements that each source gives in turn
    for (int dim = 0; dim <= node->op_params[0]; dim++) {
        runs[0] *= node->src[0]->ne[dim];
        runs[1] *= node->src[1]->ne[dim];
    }
    for (int64_t i = 0, count = ggml_nelements(node); i < count; i++) {
        const int64_t turn = i / (runs[0] + runs[1]), at = i % (runs[0] + runs[1]);
        result[i] =
            at < runs[0] ? sources[0][turn * runs[0] + at] : sources[1][turn * runs[1] + at - runs[0]];
    }
    return true;
}

// Samples [taps - 1 + tokens, channels, sequences] and weights [taps, channels] give [channels, tokens,
// sequences].
bool ssm_conv_reference(const struct ggml_tensor *node, float *const sources[], double *result) {
    const int64_t *ne = node->ne, length = node->src[0]->ne[0], taps = node->src[1]->ne[0];
    for (int64_t i = 0, count = ggml_nelements(node); i < count; i++) {
        const int64_t channel = i % ne[0], token = i / ne[0] % ne[1], sequence = i / ne[0] / ne[1];
        const float *samples = sources[0] + (sequence * ne[0] + channel) * length + token;
        for (int64_t tap = 0; tap < taps; tap++) {
            result[i] += (double)samples[tap] * sources[1][channel * taps + tap];
        }
    }
    return true;
}

// The sources are the gradient and the output. The CPU backend stops at a bias for ALiBi, which changes
// nothing.
bool soft_max_back_reference(const struct ggml_tensor *node, float *const sources[], double *result) {
    for (int64_t first = 0; first < ggml_nelements(node); first += node->ne[0]) {
        double expected = 0;
        for (int64_t i = first; i < first + node->ne[0]; i++) {
            expected += (double)sources[0][i] * sources[1][i];
        }
        for (int64_t i = first; i < first + node->ne[0]; i++) {
            result[i] = float64_parameter(node, 0) * (sources[0][i] - expected) * sources[1][i];
        }
    }
    return true;
}

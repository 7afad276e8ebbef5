#include "cases/rounding.h"

#include <math.h>

#include "base/random.h"
#include "cases/compare.h"
#include "cases/elements.h"
#include "cases/float64.h"

// The largest relative errors. That of f32 is 8 ulps, for a few operations and Vulkan's inexact division.
#define F32_ERROR 0x1p-20F
#define F16_ERROR 0x1p-11F
#define BF16_ERROR 0x1p-8F

// The activations that share an int8 scale on the CPU. Smaller blocks, as Scoria's of 16, lose less.
#define Q8_0_BLOCK 32
#define Q8_K_BLOCK 256

struct rounding {
    float relative_error; // 0 for an operand that is taken as it is
    int64_t int8_block;   // 0 if it is not quantised
};

// Of an operand whose dot products are with a tensor of this type. Matrix units take f16 even beside f32.
static struct rounding precision_beside(enum ggml_type type) {
    const int64_t block = ggml_blck_size(type) == Q8_K_BLOCK ? Q8_K_BLOCK : Q8_0_BLOCK;
    return (struct rounding){type == GGML_TYPE_BF16 ? BF16_ERROR : F16_ERROR,
                             ggml_is_quantized(type) ? block : 0};
}

// Weights and keys get no noise: a relative error in one factor of a term stands for that in the other.
static struct rounding precision_of(const struct ggml_tensor *node, int slot) {
    const struct rounding exact = {0};
    GGML_ASSERT(node->src[0]);
    switch (float64_covers(node) ? tensor_op(node) : OP_NONE) {
    case OP_MUL_MAT:
    case OP_MUL_MAT_ID: return slot == 1 ? precision_beside(node->src[0]->type) : exact;
    case OP_FLASH_ATTN_EXT:
        return slot == 0   ? precision_beside(node->src[1]->type)
               : slot == 2 ? (struct rounding){F16_ERROR}
                           : exact;
    case OP_CONV_2D:
    case OP_CONV_3D:
    case OP_CONV_TRANSPOSE_2D:
    case OP_LIGHTNING_INDEXER: return slot == 0 ? (struct rounding){F16_ERROR} : exact;
    default: break;
    }
    // At a tie of ARGMAX or a step of FLOOR, noise would make a wrong answer look like rounding.
    const bool is_discrete = node->type == GGML_TYPE_I32 || tensor_op(node) == OP_UNARY;
    return node->src[slot]->type == GGML_TYPE_F32 && !is_discrete ? (struct rounding){F32_ERROR} : exact;
}

// Beside an outlier, whatever is under half a step becomes 0. Those errors are not random: trained weights
// can add them all up with one sign.
static void add_int8_noise(float *values, int64_t count, uint64_t *random) {
    float peak = 0;
    for (int64_t i = 0; i < count; i++) {
        peak = fmaxf(peak, fabsf(values[i]));
    }
    const float half_step = peak / 127 / 2;
    for (int64_t i = 0; i < count; i++) {
        values[i] = fabsf(values[i]) < half_step ? 0 : values[i] + half_step * random_float(random, -1, 1);
    }
}

static void add_noise(float *row, int64_t width, struct rounding precision, uint64_t *random) {
    for (int64_t i = 0; precision.int8_block && i < width; i += precision.int8_block) {
        add_int8_noise(row + i, (int64_t)min_u64(precision.int8_block, width - i), random);
    }
    for (int64_t i = 0; i < width; i++) {
        row[i] *= 1 + precision.relative_error * random_float(random, -1, 1);
    }
}

static struct ggml_tensor contiguous_copy(const struct ggml_tensor *source) {
    struct ggml_tensor copy = {.type = GGML_TYPE_F32, .nb = {sizeof(float)}, .data = elements_read(source)};
    memcpy(copy.ne, source->ne, sizeof copy.ne);
    for (int dim = 1; dim < GGML_MAX_DIMS; dim++) {
        copy.nb[dim] = copy.nb[dim - 1] * copy.ne[dim - 1];
    }
    return copy;
}

// A node that writes the original's result, from contiguous f32 copies of the sources that may be rounded.
struct noisy_node {
    struct ggml_tensor node, sources[GGML_MAX_SRC];
};

// Draws the rounding errors that a correct backend may put into the sources. Call noisy_node_finish in either
// case.
static bool noisy_node_init(struct noisy_node *noisy, const struct ggml_tensor *node, uint64_t *random,
                            struct error *error) {
    *noisy = (struct noisy_node){*node};
    for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
        const struct ggml_tensor *source = node->src[slot];
        if (!source) {
            continue;
        }
        const struct rounding precision = precision_of(node, slot);
        if (precision.relative_error == 0) {
            continue;
        }
        struct ggml_tensor *copy = noisy->node.src[slot] = &noisy->sources[slot];
        *copy = contiguous_copy(source);
        if (!copy->data) {
            return error_set(error, "out of host memory");
        }
        for (int64_t row = 0; row < ggml_nrows(copy); row++) {
            add_noise((float *)copy->data + row * copy->ne[0], copy->ne[0], precision, random);
        }
    }
    return true;
}

static void noisy_node_finish(struct noisy_node *noisy) {
    for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
        free(noisy->sources[slot].data);
    }
}

// A row may be twice as far off as in the worst sample. For a long row one sample settles that. A row of one
// value has a normal error, which exceeds twice the worst of 32 others about once in 10,000 times.
#define SQUARED_MARGIN 4
#define MOST_SAMPLES 32

// What is kept of a result while the samples overwrite it.
struct baseline {
    struct ggml_tensor exact;    // with a copy of the data
    double energy;               // the sum of its squares
    double *unexplained, *moved; // by row: the backend's squared error or else 0, and the latest sample's
};

bool reference_compute(ggml_backend_t cpu, struct ggml_tensor *node, struct error *error) {
    if (float64_covers(node) || (!cpu && float64_stands_in(node))) {
        return float64_compute(node, error);
    }
    return cpu ? cpu_compute(cpu, node, error)
               : error_set(error, "this %s node has no float64 reference", ggml_op_desc(node));
}

static bool baseline_init(struct baseline *baseline, const struct rounded_result *result) {
    const struct ggml_tensor *node = result->node;
    *baseline = (struct baseline){*node, .unexplained = calloc(2 * ggml_nrows(node) + 1, sizeof(double))};
    baseline->exact.data = malloc(ggml_nbytes(node) + 1);
    if (!baseline->unexplained || !baseline->exact.data) {
        return false;
    }
    memcpy(baseline->exact.data, node->data, ggml_nbytes(node));
    baseline->moved = baseline->unexplained + ggml_nrows(node);
    struct deviation deviation;
    const bool ok = compare_rows(node, result->actual, result->before, baseline->unexplained, &deviation);
    baseline->energy = deviation.energy;
    return ok;
}

static double unexplained_error(const struct baseline *baseline) {
    double sum = 0;
    for (int64_t row = 0; row < ggml_nrows(&baseline->exact); row++) {
        sum += baseline->unexplained[row];
    }
    return sum;
}

// Returns whether another sample could clear the result. Rounding never explains an infinity or a NaN.
static bool update_verdict(struct rounded_result *result, const struct baseline *baseline) {
    const double error = unexplained_error(baseline);
    result->is_wrong = !(error <= result->tolerance * baseline->energy);
    return result->is_wrong && isfinite(error);
}

// A sort keeps its columns, so that the nodes after it read the same experts in every sample.
static bool take_sample(ggml_backend_t cpu, const struct rounded_result *result, struct baseline *baseline,
                        uint64_t *random, struct error *error) {
    if (compare_is_sort(result->node)) {
        return true;
    }
    struct noisy_node noisy;
    const bool ok =
        noisy_node_init(&noisy, result->node, random, error) && reference_compute(cpu, &noisy.node, error);
    noisy_node_finish(&noisy);
    if (!ok || !result->is_wrong) {
        return ok;
    }
    struct deviation deviation;
    if (!compare_rows(&baseline->exact, result->node->data, result->before, baseline->moved, &deviation)) {
        return false;
    }
    for (int64_t row = 0; row < ggml_nrows(result->node); row++) {
        if (isfinite(baseline->moved[row]) &&
            baseline->unexplained[row] <= SQUARED_MARGIN * baseline->moved[row]) {
            baseline->unexplained[row] = 0;
        }
    }
    return true;
}

static bool update_verdicts(struct rounded_result *results, const struct baseline *baselines, size_t count) {
    bool is_open = false;
    for (size_t i = 0; i < count; i++) {
        is_open |= results[i].actual && update_verdict(&results[i], &baselines[i]);
    }
    return is_open;
}

bool rounding_find_wrong(ggml_backend_t cpu, struct rounded_result *results, size_t count,
                         struct error *error) {
    struct baseline *baselines = calloc(count, sizeof *baselines);
    bool ok = baselines != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        results[i].is_wrong = false;
        ok = !results[i].actual || baseline_init(&baselines[i], &results[i]);
    }
    uint64_t random = 0;
    for (int sample = 0; ok && update_verdicts(results, baselines, count) && sample < MOST_SAMPLES;
         sample++) {
        for (size_t i = 0; ok && i < count; i++) {
            ok = take_sample(cpu, &results[i], &baselines[i], &random, error);
        }
    }
    for (size_t i = 0; baselines && i < count; i++) {
        free(baselines[i].exact.data);
        free(baselines[i].unexplained);
    }
    free(baselines);
    return ok || error_set(error, "out of host memory");
}

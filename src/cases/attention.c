#include "cases/attention.h"

#include <math.h>
#include <string.h>

enum slot { QUERIES, KEYS, VALUES, MASK, SINKS, CACHE_ROWS };

struct attention {
    const struct ggml_tensor *node;
    float *const *sources;
    struct {
        float scale, max_bias, soft_cap;
    } words;
    int64_t cells;
    int64_t head, token, batch; // the row at hand
};

static const float *row_of(const struct attention *a, enum slot slot, int64_t row, int64_t head) {
    GGML_ASSERT(a->sources[slot]);
    const int64_t *ne = a->node->src[slot]->ne;
    const int64_t batch = slot == MASK ? a->batch % ne[3] : a->batch * ne[3] / a->node->ne[3];
    return a->sources[slot] + ((batch * ne[2] + head) * ne[1] + row) * ne[0];
}

// NULL for a cell that is listed as padding.
static const float *cache_row(const struct attention *a, enum slot slot, int64_t cell) {
    const float *list = a->sources[CACHE_ROWS];
    const int64_t row = list ? (int64_t)list[a->batch * a->cells + cell] : cell;
    return row < 0 ? NULL : row_of(a, slot, row, a->head * a->node->src[slot]->ne[2] / a->node->ne[1]);
}

static double slope(const struct attention *a) {
    const double leading = exp2(floor(log2((double)a->node->ne[1]))), head = (double)a->head;
    return head < leading ? pow(exp2(-a->words.max_bias / leading), head + 1)
                          : pow(exp2(-a->words.max_bias / 2 / leading), 2 * (head - leading) + 1);
}

static double score(const struct attention *a, int64_t cell) {
    const struct ggml_tensor *mask = a->node->src[MASK];
    const double bias = mask ? row_of(a, MASK, a->token, a->head % mask->ne[2])[cell] : 0;
    const float *query = row_of(a, QUERIES, a->token, a->head), *key = cache_row(a, KEYS, cell);
    if (!key || bias == -INFINITY) {
        return -INFINITY;
    }
    double product = 0;
    for (int64_t i = 0; i < a->node->src[KEYS]->ne[0]; i++) {
        product += (double)query[i] * key[i] * a->words.scale;
    }
    const double cap = a->words.soft_cap;
    return (cap != 0 ? cap * tanh(product / cap) : product) + slope(a) * bias;
}

// All 0 for a row that sees nothing.
static void find_weights(const struct attention *a, double *weights) {
    const double sink = a->sources[SINKS] ? a->sources[SINKS][a->head] : -INFINITY;
    double largest = sink;
    for (int64_t cell = 0; cell < a->cells; cell++) {
        weights[cell] = score(a, cell);
        largest = fmax(largest, weights[cell]);
    }
    double sum = sink == -INFINITY ? 0 : exp(sink - largest);
    for (int64_t cell = 0; cell < a->cells; cell++) {
        weights[cell] = weights[cell] == -INFINITY ? 0 : exp(weights[cell] - largest);
        sum += weights[cell];
    }
    for (int64_t cell = 0; sum > 0 && cell < a->cells; cell++) {
        weights[cell] /= sum;
    }
}

bool attention_reference(const struct ggml_tensor *node, float *const sources[GGML_MAX_SRC], double *result,
                         double *magnitudes) {
    const struct ggml_tensor *list = node->src[CACHE_ROWS];
    struct attention a = {node, sources, .cells = list ? list->ne[0] : node->src[KEYS]->ne[1]};
    memcpy(&a.words, node->op_params, sizeof a.words);
    double *weights = calloc(a.cells + 1, sizeof *weights);
    if (!weights) {
        return false;
    }
    const int64_t width = node->ne[0];
    for (int64_t row = 0; row < ggml_nrows(node); row++) {
        a.head = row % node->ne[1];
        a.token = row / node->ne[1] % node->ne[2];
        a.batch = row / node->ne[1] / node->ne[2];
        find_weights(&a, weights);
        for (int64_t cell = 0; cell < a.cells; cell++) {
            const float *values = weights[cell] != 0 ? cache_row(&a, VALUES, cell) : NULL;
            for (int64_t i = 0; values && i < width; i++) {
                result[row * width + i] += weights[cell] * values[i];
                if (magnitudes) {
                    magnitudes[row * width + i] += weights[cell] * fabsf(values[i]);
                }
            }
        }
    }
    free(weights);
    return true;
}

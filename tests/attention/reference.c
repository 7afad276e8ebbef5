#include "attention/reference.h"

#include <math.h>
#include <string.h>

#include "attention/sample.h"
#include "support/compare.h"
#include "support/values.h"

struct reference {
    const struct ggml_tensor *node;
    float *sources[SLOT_COUNT];
    struct {
        float scale, max_bias, soft_cap;
    } words;
    int64_t cells;
    int64_t head, token, batch; // the row at hand
    double *weights;            // its weight for each cell
};

static const float *row_of(const struct reference *r, enum slot slot, int64_t row, int64_t head) {
    assert_non_null(r->sources[slot]);
    const int64_t *ne = r->node->src[slot]->ne;
    return r->sources[slot] + ((r->batch % ne[3] * ne[2] + head) * ne[1] + row) * ne[0];
}

// NULL for a cell that is listed as padding.
static const float *cache_row(const struct reference *r, enum slot slot, int64_t cell) {
    const float *list = r->sources[SLOT_CACHE_ROWS];
    const int64_t row = list ? (int64_t)list[r->batch * r->cells + cell] : cell;
    return row < 0 ? NULL : row_of(r, slot, row, r->head * r->node->src[slot]->ne[2] / r->node->ne[1]);
}

static double slope(const struct reference *r) {
    const double leading = exp2(floor(log2((double)r->node->ne[1]))), head = (double)r->head;
    return head < leading ? pow(exp2(-r->words.max_bias / leading), head + 1)
                          : pow(exp2(-r->words.max_bias / 2 / leading), 2 * (head - leading) + 1);
}

static double score(const struct reference *r, int64_t cell) {
    const struct ggml_tensor *mask = r->node->src[SLOT_MASK];
    const double bias = mask ? row_of(r, SLOT_MASK, r->token, r->head % mask->ne[2])[cell] : 0;
    const float *query = row_of(r, SLOT_QUERIES, r->token, r->head), *key = cache_row(r, SLOT_KEYS, cell);
    if (!key || bias == -INFINITY) {
        return -INFINITY;
    }
    double product = 0;
    for (int64_t i = 0; i < r->node->src[SLOT_KEYS]->ne[0]; i++) {
        product += (double)query[i] * key[i] * r->words.scale;
    }
    const double cap = r->words.soft_cap;
    return (cap != 0 ? cap * tanh(product / cap) : product) + slope(r) * bias;
}

// The samples' scores are far too small to overflow a double's exp.
static void find_weights(struct reference *r) {
    double sum = r->sources[SLOT_SINKS] ? exp((double)r->sources[SLOT_SINKS][r->head]) : 0;
    for (int64_t cell = 0; cell < r->cells; cell++) {
        const double value = score(r, cell);
        r->weights[cell] = value == -INFINITY ? 0 : exp(value);
        sum += r->weights[cell];
    }
    for (int64_t cell = 0; sum > 0 && cell < r->cells; cell++) {
        r->weights[cell] /= sum;
    }
}

static void check_row(const struct reference *r, const float *actual, double tolerance) {
    const int64_t width = r->node->ne[0];
    struct {
        double value, magnitude;
    } *expected = calloc(width, sizeof *expected);
    assert_non_null(expected);
    for (int64_t cell = 0; cell < r->cells; cell++) {
        const float *values = r->weights[cell] != 0 ? cache_row(r, SLOT_VALUES, cell) : NULL;
        for (int64_t i = 0; values && i < width; i++) {
            expected[i].value += r->weights[cell] * values[i];
            expected[i].magnitude += r->weights[cell] * fabsf(values[i]);
        }
    }
    for (int64_t i = 0; i < width; i++) {
        if (!isfinite(actual[i]) ||
            !value_is_close(actual[i], expected[i].value, tolerance * expected[i].magnitude)) {
            fail_msg("column %d of %d, head %d, token %d of %d, batch %d, over %d %s cells: %.9g, not %.9g",
                     (int)i, (int)width, (int)r->head, (int)r->token, (int)r->node->ne[2], (int)r->batch,
                     (int)r->cells, ggml_type_name(r->node->src[SLOT_KEYS]->type), actual[i],
                     expected[i].value);
        }
    }
    free(expected);
}

void assert_matches_reference(const struct ggml_tensor *node, double tolerance) {
    const struct ggml_tensor *list = node->src[SLOT_CACHE_ROWS];
    struct reference r = {.node = node, .cells = list ? list->ne[0] : node->src[SLOT_KEYS]->ne[1]};
    memcpy(&r.words, node->op_params, sizeof r.words);
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        r.sources[slot] = node->src[slot] ? values_read(node->src[slot]) : NULL;
    }
    r.weights = calloc(r.cells, sizeof *r.weights);
    assert_non_null(r.weights);
    float *actual = values_read(node);
    for (int64_t row = 0; row < ggml_nrows(node); row++) {
        r.head = row % node->ne[1];
        r.token = row / node->ne[1] % node->ne[2];
        r.batch = row / node->ne[1] / node->ne[2];
        find_weights(&r);
        check_row(&r, actual + row * node->ne[0], tolerance);
    }
    free(actual);
    free(r.weights);
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        free(r.sources[slot]);
    }
}

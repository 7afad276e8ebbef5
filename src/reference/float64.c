#include "reference/float64.h"

#include <math.h>
#include <string.h>

#include "host/version.h"
#include "reference/attention.h"
#include "reference/delta.h"
#include "reference/elements.h"
#include "reference/hyper.h"

// `sources` holds the elements of each source in index order, and `result` starts as zeros. Fails when out of
// memory.
typedef bool reference(const struct ggml_tensor *node, float *const sources[GGML_MAX_SRC], double *result);

static float word_as_float(const struct ggml_tensor *node, int word) {
    float value = 0;
    memcpy(&value, &node->op_params[word], sizeof value);
    return value;
}

static bool is_product(const struct ggml_tensor *node) {
    return node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID;
}

// The matrix and the column of activations behind a column of the result. The matrix is -1 for no expert.
static void locate_column(const struct ggml_tensor *node, const float *ids, int64_t column, int64_t *matrix,
                          int64_t *input) {
    const int64_t *weights = node->src[0]->ne, *ne = node->ne;
    const int64_t plane = column / ne[1];
    if (ids) {
        *matrix = (int64_t)ids[column];
        *input = plane * node->src[1]->ne[1] + column % ne[1] % node->src[1]->ne[1];
    } else {
        *matrix = plane / ne[2] * weights[3] / ne[3] * weights[2] + plane % ne[2] * weights[2] / ne[2];
        *input = column;
    }
}

// Four sums, so that an addition need not wait for the one before it.
static double dot_product(const float *a, const float *b, int64_t count) {
    double sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        for (int lane = 0; lane < 4; lane++) {
            sums[lane] += (double)a[i + lane] * b[i + lane];
        }
    }
    for (; i < count; i++) {
        sums[0] += (double)a[i] * b[i];
    }
    return sums[0] + sums[1] + sums[2] + sums[3];
}

// Weights are decoded a row at a time, since all of them as floats may not fit in memory.
static bool product(const struct ggml_tensor *node, float *const sources[GGML_MAX_SRC], double *result) {
    const struct ggml_tensor *weights = node->src[0];
    const int64_t depth = weights->ne[0], rows = node->ne[0];
    float *decoded = calloc(depth + 1, sizeof *decoded);
    if (!decoded) {
        return false;
    }
    for (int64_t row = 0; row < rows; row++) {
        int64_t decoded_matrix = -1;
        for (int64_t column = 0; column < ggml_nrows(node); column++) {
            int64_t matrix = 0, input = 0;
            locate_column(node, sources[2], column, &matrix, &input);
            if (matrix >= 0 && matrix != decoded_matrix) {
                elements_read_row(weights, weights->data, matrix * rows + row, decoded);
                decoded_matrix = matrix;
            }
            result[column * rows + row] =
                matrix < 0 ? 0 : dot_product(decoded, sources[1] + input * depth, depth);
        }
    }
    free(decoded);
    return true;
}

static bool attention(const struct ggml_tensor *node, float *const sources[GGML_MAX_SRC], double *result) {
    return attention_reference(node, sources, result, NULL);
}

static bool delta_net(const struct ggml_tensor *node, float *const sources[GGML_MAX_SRC], double *result) {
    const int64_t *values = node->src[2]->ne;
    const struct delta_sizes sizes = {.head_size = values[0],
                                      .heads = values[1],
                                      .key_heads = node->src[0]->ne[1],
                                      .tokens = values[2],
                                      .sequences = values[3],
                                      .snapshots = node->op_params[0],
                                      .per_channel = node->src[3]->ne[0] > 1};
    for (int64_t i = 0; i < ggml_nelements(node); i++) {
        result[i] = NAN;
    }
    delta_reference(&sizes,
                    &(struct delta_inputs){sources[0], sources[1], sources[2], sources[3], sources[4],
                                           sources[5], node->src[6] ? node->src[6]->data : NULL, sources[7],
                                           sources[8]},
                    result);
    return true;
}

// Queries [depth, heads, tokens, sequences], keys [depth, 1, cells, sequences], head weights and a mask.
static bool indexer(const struct ggml_tensor *node, float *const sources[GGML_MAX_SRC], double *result) {
    const int64_t depth = node->src[0]->ne[0], heads = node->src[0]->ne[1], cells = node->ne[0];
    for (int64_t i = 0; i < ggml_nelements(node); i++) {
        const int64_t row = i / cells;
        const float *key = sources[1] + (row / node->ne[1] * cells + i % cells) * depth;
        result[i] = sources[3][i % ggml_nelements(node->src[3])];
        for (int64_t head = row * heads; head < (row + 1) * heads && result[i] != -INFINITY; head++) {
            double dot = 0;
            for (int64_t k = 0; k < depth; k++) {
                dot += (double)sources[0][head * depth + k] * key[k];
            }
            result[i] += fmax(dot, 0) * sources[2][head];
        }
    }
    return true;
}

static bool window(const struct ggml_tensor *node, float *const sources[GGML_MAX_SRC], double *result) {
    for (int64_t i = 0; i < ggml_nelements(node); i++) {
        result[i] = sources[0][i];
    }
    struct ggml_tensor part = *node->src[1];
    for (int dim = 1; dim < GGML_MAX_DIMS; dim++) {
        part.nb[dim] = (size_t)node->op_params[dim - 1];
    }
    for (int64_t row = 0; row < ggml_nrows(&part); row++) {
        const size_t first = (node->op_params[3] + elements_row_offset(&part, row)) / sizeof(float);
        double *target = result + first;
        for (int64_t i = 0; i < part.ne[0]; i++) {
            target[i] = (node->op == GGML_OP_ACC ? target[i] : 0) + sources[1][row * part.ne[0] + i];
        }
    }
    return true;
}

static bool hc_comb(const struct ggml_tensor *node, float *const sources[GGML_MAX_SRC], double *result) {
    const int64_t area = node->ne[0] * node->ne[1], first = HYPER_REFERENCE_MIXES - area;
    for (int64_t token = 0; token < node->ne[2]; token++, result += area) {
        for (int64_t i = 0; i < area; i++) {
            const double mix = sources[0][token * HYPER_REFERENCE_MIXES + first + i];
            result[i] = mix * sources[1][2] + sources[2][first + i];
        }
        hyper_comb_reference(result, word_as_float(node, 0), node->op_params[1]);
    }
    return true;
}

// PRE and POST, whose references take one token's share of each source as doubles.
static bool hc_streams(const struct ggml_tensor *node, float *const sources[GGML_MAX_SRC], double *result) {
    const bool is_pre = node->op == GGML_OP_DSV4_HC_PRE;
    const int64_t *ne = node->src[is_pre ? 0 : 1]->ne; // [width, streams, tokens]
    const size_t room = max_u64(ne[0], ne[1]) * ne[1];
    double *parts = calloc(4 * room, sizeof *parts);
    if (!parts) {
        return false;
    }
    for (int64_t token = 0; token < ne[2]; token++, result += ggml_nelements(node) / ne[2]) {
        const double *part[4] = {0};
        for (size_t slot = 0; slot < COUNT_OF(part) && sources[slot]; slot++) {
            const int64_t count = ggml_nelements(node->src[slot]) / ne[2];
            for (int64_t i = 0; i < count; i++) {
                parts[slot * room + i] = sources[slot][token * count + i];
            }
            part[slot] = parts + slot * room;
        }
        const bool gated = node->op_params[1];
        if (is_pre) {
            hyper_pre_reference(ne[0], ne[1], part[0], gated ? NULL : part[1], gated ? part[1] : NULL,
                                HOST_HC_PRE_SCALE(word_as_float(node, 0)), result);
        } else {
            hyper_post_reference(ne[0], ne[1], part[0], part[1], part[2], part[3], result);
        }
    }
    free(parts);
    return true;
}

static reference *const references[GGML_OP_COUNT] = {[GGML_OP_MUL_MAT] = product,
                                                     [GGML_OP_MUL_MAT_ID] = product,
                                                     [GGML_OP_FLASH_ATTN_EXT] = attention,
                                                     [GGML_OP_GATED_DELTA_NET] = delta_net,
                                                     [GGML_OP_LIGHTNING_INDEXER] = indexer,
                                                     [GGML_OP_ACC] = window,
                                                     [GGML_OP_SET] = window,
                                                     [GGML_OP_DSV4_HC_COMB] = hc_comb,
                                                     [GGML_OP_DSV4_HC_PRE] = hc_streams,
                                                     [GGML_OP_DSV4_HC_POST] = hc_streams};

bool float64_covers(const struct ggml_tensor *node) {
    return references[node->op] && node->type == GGML_TYPE_F32 && ggml_is_contiguous(node);
}

bool float64_compute(struct ggml_tensor *node, struct error *error) {
    float *sources[GGML_MAX_SRC] = {0};
    double *result = calloc(ggml_nelements(node) + 1, sizeof *result);
    bool ok = result != NULL;
    for (int slot = is_product(node) ? 1 : 0; ok && slot < GGML_MAX_SRC; slot++) {
        sources[slot] = elements_read(node->src[slot]);
        ok = sources[slot] || !node->src[slot];
    }
    ok = ok && references[node->op](node, sources, result);
    for (int64_t i = 0; ok && i < ggml_nelements(node); i++) {
        ((float *)node->data)[i] = (float)result[i];
    }
    for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
        free(sources[slot]);
    }
    free(result);
    return ok || error_set(error, "out of host memory");
}

#include "cases/float64.h"

#include <math.h>
#include <string.h>

#include "cases/attention.h"
#include "cases/convolution.h"
#include "cases/delta.h"
#include "cases/elements.h"
#include "cases/elementwise.h"
#include "cases/hyper.h"
#include "cases/rope.h"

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
static bool matmul(const struct ggml_tensor *node, float *const sources[], double *result) {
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

static bool get_rows(const struct ggml_tensor *node, float *const sources[], double *result) {
    const struct ggml_tensor *table = node->src[0];
    const int64_t width = node->ne[0];
    float *decoded = calloc(width + 1, sizeof *decoded);
    if (!decoded) {
        return false;
    }
    for (int64_t row = 0; row < ggml_nrows(node); row++) {
        const int64_t plane =
            row / node->ne[1] % node->ne[2] + row / node->ne[1] / node->ne[2] * table->ne[2];
        elements_read_row(table, table->data, plane * table->ne[1] + (int64_t)sources[1][row], decoded);
        for (int64_t i = 0; i < width; i++) {
            result[row * width + i] = decoded[i];
        }
    }
    free(decoded);
    return true;
}

static bool attention(const struct ggml_tensor *node, float *const sources[], double *result) {
    return attention_reference(node, sources, result, NULL);
}

static bool delta_net(const struct ggml_tensor *node, float *const sources[], double *result) {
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
static bool indexer(const struct ggml_tensor *node, float *const sources[], double *result) {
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

static bool window(const struct ggml_tensor *node, float *const sources[], double *result) {
    for (int64_t i = 0; i < ggml_nelements(node); i++) {
        result[i] = sources[0][i];
    }
    // Rows that overlap add up only in place. Otherwise each adds to the base, and the last one wins.
    const bool adds = tensor_op(node) == OP_ACC, is_in_place = node->op_params[4];
    struct ggml_tensor part = *node->src[1];
    for (int dim = 1; dim < GGML_MAX_DIMS; dim++) {
        part.nb[dim] = (size_t)node->op_params[dim - 1];
    }
    for (int64_t row = 0; row < ggml_nrows(&part); row++) {
        const size_t first = (node->op_params[3] + elements_row_offset(&part, row)) / sizeof(float);
        double *target = result + first;
        for (int64_t i = 0; i < part.ne[0]; i++) {
            const double base = is_in_place ? target[i] : sources[0][first + i];
            target[i] = (adds ? base : 0) + sources[1][row * part.ne[0] + i];
        }
    }
    return true;
}

static bool hc_comb(const struct ggml_tensor *node, float *const sources[], double *result) {
    const int64_t area = node->ne[0] * node->ne[1], first = HYPER_REFERENCE_MIXES - area;
    for (int64_t token = 0; token < node->ne[2]; token++, result += area) {
        for (int64_t i = 0; i < area; i++) {
            const double mix = sources[0][token * HYPER_REFERENCE_MIXES + first + i];
            result[i] = mix * sources[1][2] + sources[2][first + i];
        }
        hyper_comb_reference(result, float64_parameter(node, 0), node->op_params[1]);
    }
    return true;
}

// PRE and POST, whose references take one token's share of each source as doubles. llama.cpp v0.4.0 has no
// scale on PRE, and leaves its word at 0.
static bool hc_streams(const struct ggml_tensor *node, float *const sources[], double *result) {
    const bool is_pre = tensor_op(node) == OP_DSV4_HC_PRE;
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
                                node->op_params[0] ? float64_parameter(node, 0) : 1, result);
        } else {
            hyper_post_reference(ne[0], ne[1], part[0], part[1], part[2], part[3], result);
        }
    }
    free(parts);
    return true;
}

static float64_reference *reference_of(const struct ggml_tensor *node) {
    switch (tensor_op(node)) {
    case OP_MUL_MAT:
    case OP_MUL_MAT_ID: return matmul;
    case OP_GET_ROWS: return get_rows;
    case OP_FLASH_ATTN_EXT: return attention;
    case OP_GATED_DELTA_NET: return delta_net;
    case OP_LIGHTNING_INDEXER: return indexer;
    case OP_ACC:
    case OP_SET: return window;
    case OP_DSV4_HC_COMB: return hc_comb;
    case OP_DSV4_HC_PRE:
    case OP_DSV4_HC_POST: return hc_streams;
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_DIV: return binary_reference;
    case OP_ADD_ID: return add_id_reference;
    case OP_GLU: return function_is_known(node) ? glu_reference : NULL;
    case OP_NORM:
    case OP_RMS_NORM:
    case OP_L2_NORM: return norm_reference;
    case OP_SUM_ROWS: return sum_rows_reference;
    case OP_SOFT_MAX: return node->src[1] || node->src[2] ? NULL : soft_max_reference;
    case OP_ARGSORT: return argsort_reference;
    case OP_CPY:
    case OP_CONT:
    case OP_DUP: return copy_reference;
    case OP_CONCAT: return concat_reference;
    case OP_IM2COL:
    case OP_IM2COL_3D:
    case OP_CONV_2D:
    case OP_CONV_3D:
    case OP_CONV_2D_DW: return convolution_reference;
    case OP_CONV_TRANSPOSE_1D:
    case OP_CONV_TRANSPOSE_2D: return transposed_convolution_reference;
    case OP_SOFT_MAX_BACK: return soft_max_back_reference;
    case OP_SSM_CONV: return ssm_conv_reference;
    default: return function_is_known(node) ? unary_reference : NULL;
    }
}

bool float64_covers(const struct ggml_tensor *node) {
    float64_reference *reference = reference_of(node);
    return reference && (node->type == GGML_TYPE_F32 || reference == argsort_reference);
}

static float64_reference *stand_in_for(const struct ggml_tensor *node) {
    switch (tensor_op(node)) {
    case OP_ROPE: return node->op_params[2] == GGML_ROPE_TYPE_VISION ? NULL : rope_reference;
    case OP_SET_ROWS:
        return ggml_is_matrix(node) && !ggml_is_quantized(node->type) ? set_rows_reference : NULL;
    default: return NULL;
    }
}

bool float64_stands_in(const struct ggml_tensor *node) {
    return stand_in_for(node) != NULL;
}

bool float64_compute(struct ggml_tensor *node, struct error *error) {
    float64_reference *reference = reference_of(node) ? reference_of(node) : stand_in_for(node);
    const bool decodes_weights = reference == matmul || reference == get_rows;
    float *sources[GGML_MAX_SRC] = {0};
    double *result = calloc(ggml_nelements(node) + 1, sizeof *result);
    bool ok = result != NULL;
    for (int slot = decodes_weights ? 1 : 0; ok && slot < GGML_MAX_SRC; slot++) {
        sources[slot] = elements_read(node->src[slot]);
        ok = sources[slot] || !node->src[slot];
    }
    ok = ok && reference(node, sources, result);
    for (int64_t row = 0; ok && row < ggml_nrows(node); row++) {
        char *target = (char *)node->data + elements_row_offset(node, row);
        for (int64_t i = 0; i < node->ne[0]; i++) {
            elements_encode(node->type, &(float){(float)result[row * node->ne[0] + i]},
                            target + i * node->nb[0]);
        }
    }
    for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
        free(sources[slot]);
    }
    free(result);
    return ok || error_set(error, "out of host memory");
}

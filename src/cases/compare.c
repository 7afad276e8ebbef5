#include "cases/compare.h"

#include <math.h>
#include <string.h>

#include "cases/elements.h"

static void deviation_add(struct deviation *deviation, double difference, double expected) {
    deviation->error += difference * difference;
    deviation->energy += isfinite(expected) ? expected * expected : 0;
    deviation->worst = isnan(difference) ? INFINITY : fmax(deviation->worst, difference * difference);
    deviation->count++;
}

double deviation_nmse(const struct deviation *deviation) {
    return !isfinite(deviation->error) ? INFINITY
           : deviation->error == 0     ? 0
                                       : deviation->error / deviation->energy;
}

double compare_nmse(const float *values, const double *reference, size_t count) {
    struct deviation deviation = {0};
    for (size_t i = 0; i < count; i++) {
        deviation_add(&deviation, values[i] - reference[i], reference[i]);
    }
    return deviation_nmse(&deviation);
}

bool compare_is_sort(const struct ggml_tensor *node) {
    return tensor_op(node) == OP_ARGSORT || tensor_op(node) == OP_TOP_K;
}

void compare_adopt_columns(const struct ggml_tensor *sort, const int32_t *chosen) {
    int32_t *columns = sort->data;
    for (size_t i = 0; i < ggml_nbytes(sort) / sizeof *columns; i++) {
        if (chosen[i] >= 0 && chosen[i] < sort->src[0]->ne[0]) {
            columns[i] = chosen[i];
        }
    }
}

// Replaces each column by its value in the source's row. One that is not there, or comes twice, gives NaN.
static void look_up_columns(const struct ggml_tensor *node, int64_t row, float *columns, float *values) {
    const struct ggml_tensor *source = node->src[0];
    elements_read_row(source, source->data, row, values);
    for (float *column = columns; column < columns + node->ne[0]; column++) {
        const int64_t index = (int64_t)*column;
        float *value = index >= 0 && index < source->ne[0] ? &values[index] : NULL;
        *column = value ? *value : NAN;
        if (value) {
            *value = NAN;
        }
    }
    if (tensor_op(node) == OP_TOP_K) {
        qsort(columns, node->ne[0], sizeof *columns, elements_ascending);
    }
}

static bool rows_are_equal(const struct ggml_tensor *node, int64_t row, const void *a, const void *b) {
    const size_t offset = elements_row_offset(node, row);
    const size_t bytes =
        (node->ne[0] / ggml_blck_size(node->type) - 1) * node->nb[0] + ggml_type_size(node->type);
    return memcmp((const char *)a + offset, (const char *)b + offset, bytes) == 0;
}

// Returns the row's squared error. `wanted` has room for two rows of the node and one of a sort's source.
static double compare_row(const struct ggml_tensor *node, int64_t row, const void *actual, bool is_sort,
                          float *wanted, struct deviation *deviation) {
    const int64_t width = node->ne[0];
    float *found = wanted + width;
    elements_read_row(node, node->data, row, wanted);
    elements_read_row(node, actual, row, found);
    if (is_sort) {
        look_up_columns(node, row, wanted, found + width);
        look_up_columns(node, row, found, found + width);
    }
    double error = 0;
    for (int64_t i = 0; i < width; i++) {
        const double difference =
            isnan(wanted[i]) || found[i] == wanted[i] ? 0 : (double)found[i] - wanted[i];
        deviation_add(deviation, difference, wanted[i]);
        error += difference * difference;
    }
    return error;
}

bool compare_rows(const struct ggml_tensor *node, const void *actual, const void *before, double *row_errors,
                  struct deviation *deviation) {
    *deviation = (struct deviation){0};
    const bool is_sort = compare_is_sort(node);
    float *rows = calloc(2 * node->ne[0] + (is_sort ? node->src[0]->ne[0] : 0) + 1, sizeof *rows);
    if (!rows) {
        return false;
    }
    for (int64_t row = 0; row < ggml_nrows(node); row++) {
        const bool is_untouched =
            node->ne[0] == 0 || (before && rows_are_equal(node, row, node->data, before) &&
                                 rows_are_equal(node, row, actual, before));
        const double error = is_untouched ? 0 : compare_row(node, row, actual, is_sort, rows, deviation);
        if (row_errors) {
            row_errors[row] = error;
        }
    }
    free(rows);
    return true;
}

double compare_error(const struct ggml_tensor *node, const void *actual, const void *before) {
    struct deviation deviation;
    return compare_rows(node, actual, before, NULL, &deviation) ? deviation_nmse(&deviation) : NAN;
}

double compare_tolerance(const struct ggml_tensor *node) {
    switch (tensor_op(node)) {
    case OP_MUL_MAT:
    case OP_MUL_MAT_ID:
    case OP_OUT_PROD:
    case OP_CONV_2D:
    case OP_CONV_3D:
    case OP_CONV_TRANSPOSE_2D:
    case OP_FLASH_ATTN_EXT: return 5e-4;
    case OP_CONV_TRANSPOSE_1D: return node->src[0]->type == GGML_TYPE_F32 ? 1e-7 : 5e-4;
    case OP_SOFT_MAX:
    case OP_LIGHTNING_INDEXER: return 1e-6;
    default: break;
    }
    switch (node->type) {
    case GGML_TYPE_F16: return 1e-6;
    case GGML_TYPE_BF16: return 1e-4;
    default: return ggml_is_quantized(node->type) ? 1e-4 : 1e-7;
    }
}

#include "reference/compare.h"

#include <math.h>
#include <string.h>

#include "reference/elements.h"

bool compare_is_sort(const struct ggml_tensor *node) {
    return node->op == GGML_OP_ARGSORT || node->op == GGML_OP_TOP_K;
}

static int by_value(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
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
    if (node->op == GGML_OP_TOP_K) {
        qsort(columns, node->ne[0], sizeof *columns, by_value);
    }
}

static bool rows_are_equal(const struct ggml_tensor *node, int64_t row, const void *a, const void *b) {
    const size_t offset = elements_row_offset(node, row);
    const size_t bytes =
        (node->ne[0] / ggml_blck_size(node->type) - 1) * node->nb[0] + ggml_type_size(node->type);
    return memcmp((const char *)a + offset, (const char *)b + offset, bytes) == 0;
}

double compare_rows(const struct ggml_tensor *node, const void *actual, const void *before, double *errors) {
    const bool is_sorted = compare_is_sort(node);
    const int64_t width = node->ne[0];
    memset(errors, 0, ggml_nrows(node) * sizeof *errors);
    if (width <= 0) {
        return 0;
    }
    float *wanted = calloc(2 * width + (is_sorted ? node->src[0]->ne[0] : 0), sizeof *wanted);
    if (!wanted) {
        return NAN;
    }
    float *found = wanted + width;
    double energy = 0;
    for (int64_t row = 0; row < ggml_nrows(node); row++) {
        if (rows_are_equal(node, row, node->data, before) && rows_are_equal(node, row, actual, before)) {
            continue;
        }
        elements_read_row(node, node->data, row, wanted);
        elements_read_row(node, actual, row, found);
        if (is_sorted) {
            look_up_columns(node, row, wanted, found + width);
            look_up_columns(node, row, found, found + width);
        }
        for (int64_t i = 0; i < width; i++) {
            const double difference =
                isnan(wanted[i]) || found[i] == wanted[i] ? 0 : (double)found[i] - wanted[i];
            errors[row] += difference * difference;
            energy += isfinite(wanted[i]) ? (double)wanted[i] * wanted[i] : 0;
        }
    }
    free(wanted);
    return energy;
}

double compare_error(const struct ggml_tensor *node, const void *actual, const void *before) {
    double *errors = calloc(ggml_nrows(node) + 1, sizeof *errors);
    if (!errors) {
        return NAN;
    }
    const double energy = compare_rows(node, actual, before, errors);
    double error = 0;
    for (int64_t row = 0; row < ggml_nrows(node); row++) {
        error += errors[row];
    }
    free(errors);
    return isnan(energy) ? NAN : !isfinite(error) ? INFINITY : error == 0 ? 0 : error / energy;
}

double compare_tolerance(const struct ggml_tensor *node) {
    switch (node->op) {
    case GGML_OP_MUL_MAT:
    case GGML_OP_MUL_MAT_ID:
    case GGML_OP_OUT_PROD:
    case GGML_OP_FLASH_ATTN_EXT: return 5e-4;
    case GGML_OP_SOFT_MAX:
    case GGML_OP_LIGHTNING_INDEXER: return 1e-6;
    default: break;
    }
    switch (node->type) {
    case GGML_TYPE_F16: return 1e-6;
    case GGML_TYPE_BF16: return 1e-4;
    default: return ggml_is_quantized(node->type) ? 1e-4 : 1e-7;
    }
}

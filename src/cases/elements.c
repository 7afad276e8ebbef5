#include "cases/elements.h"

#include <string.h>

size_t elements_row_offset(const struct ggml_tensor *tensor, int64_t row) {
    const int64_t *ne = tensor->ne;
    return row % ne[1] * tensor->nb[1] + row / ne[1] % ne[2] * tensor->nb[2] +
           row / ne[1] / ne[2] * tensor->nb[3];
}

void elements_decode(enum ggml_type type, const void *block, float *values) {
    switch (type) {
    case GGML_TYPE_F32: *values = *(const float *)block; break;
    case GGML_TYPE_I8: *values = *(const int8_t *)block; break;
    case GGML_TYPE_I16: *values = *(const int16_t *)block; break;
    case GGML_TYPE_I32: *values = (float)*(const int32_t *)block; break;
    case GGML_TYPE_I64: *values = (float)*(const int64_t *)block; break;
    default: ggml_get_type_traits(type)->to_float(block, values, ggml_blck_size(type));
    }
}

static void quantise(enum ggml_type type, const float *values, void *block) {
    float importance[ELEMENTS_LARGEST_BLOCK];
    for (int64_t i = 0; i < ggml_blck_size(type); i++) {
        importance[i] = 1;
    }
    ggml_quantize_chunk(type, values, block, 0, 1, ggml_blck_size(type),
                        ggml_quantize_requires_imatrix(type) ? importance : NULL);
}

void elements_encode(enum ggml_type type, const float *values, void *block) {
    switch (type) {
    case GGML_TYPE_F32: *(float *)block = *values; break;
    case GGML_TYPE_F16: *(ggml_fp16_t *)block = ggml_fp32_to_fp16(*values); break;
    case GGML_TYPE_I8: *(int8_t *)block = (int8_t)*values; break;
    case GGML_TYPE_I16: *(int16_t *)block = (int16_t)*values; break;
    case GGML_TYPE_I32: *(int32_t *)block = (int32_t)*values; break;
    case GGML_TYPE_I64: *(int64_t *)block = (int64_t)*values; break;
    // As a KV cache is written. Its quantiser for weights searches further.
    case GGML_TYPE_IQ4_NL:
        ggml_get_type_traits(type)->from_float_ref(values, block, ggml_blck_size(type));
        break;
    default: quantise(type, values, block);
    }
}

int elements_ascending(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

void elements_read_row(const struct ggml_tensor *tensor, const void *data, int64_t row, float *values) {
    const int64_t block_size = ggml_blck_size(tensor->type);
    const char *block = (const char *)data + elements_row_offset(tensor, row);
    for (int64_t i = 0; i < tensor->ne[0]; i += block_size, block += tensor->nb[0]) {
        elements_decode(tensor->type, block, values + i);
    }
}

float *elements_read(const struct ggml_tensor *tensor) {
    float *values = tensor ? calloc(ggml_nelements(tensor) + 1, sizeof *values) : NULL;
    for (int64_t row = 0; values && row < ggml_nrows(tensor); row++) {
        elements_read_row(tensor, tensor->data, row, values + row * tensor->ne[0]);
    }
    return values;
}

void elements_write_row(const struct ggml_tensor *tensor, int64_t row, const float *values) {
    const int64_t block_size = ggml_blck_size(tensor->type);
    char *block = (char *)tensor->data + elements_row_offset(tensor, row);
    for (int64_t i = 0; i < tensor->ne[0]; i += block_size, block += tensor->nb[0]) {
        elements_encode(tensor->type, values + i, block);
    }
}

void elements_copy(const struct ggml_tensor *layout, void *target, const void *source) {
    const int64_t blocks = layout->ne[0] / ggml_blck_size(layout->type);
    for (int64_t row = 0; row < ggml_nrows(layout); row++) {
        for (int64_t block = 0; block < blocks; block++) {
            const size_t offset = elements_row_offset(layout, row) + block * layout->nb[0];
            memcpy((char *)target + offset, (const char *)source + offset, ggml_type_size(layout->type));
        }
    }
}

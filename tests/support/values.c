#include "support/values.h"

#include <string.h>

#include "ggml-backend.h"
#include "support/test.h"

static size_t offset_of_block(const struct ggml_tensor *tensor, int64_t block) {
    size_t offset = 0;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        const int64_t extent = dim == 0 ? tensor->ne[0] / ggml_blck_size(tensor->type) : tensor->ne[dim];
        offset += block % extent * tensor->nb[dim];
        block /= extent;
    }
    return offset;
}

static void encode_block(enum ggml_type type, const float *values, void *block) {
    switch (type) {
    case GGML_TYPE_F32: memcpy(block, values, sizeof(float)); break;
    case GGML_TYPE_I32: *(int32_t *)block = (int32_t)*values; break;
    case GGML_TYPE_I64: *(int64_t *)block = (int64_t)*values; break;
    default: ggml_get_type_traits(type)->from_float_ref(values, block, ggml_blck_size(type));
    }
}

static void decode_block(enum ggml_type type, const void *block, float *values) {
    switch (type) {
    case GGML_TYPE_F32: memcpy(values, block, sizeof(float)); break;
    case GGML_TYPE_I32: *values = (float)*(const int32_t *)block; break;
    case GGML_TYPE_I64: *values = (float)*(const int64_t *)block; break;
    default: ggml_get_type_traits(type)->to_float(block, values, ggml_blck_size(type));
    }
}

void values_write(struct ggml_tensor *tensor, const float *values) {
    const int64_t block_size = ggml_blck_size(tensor->type);
    char *bytes = malloc(ggml_nbytes(tensor) + 1);
    assert_non_null(bytes);
    memset(bytes, 0xff, ggml_nbytes(tensor));
    for (int64_t block = 0; block < ggml_nelements(tensor) / block_size; block++) {
        encode_block(tensor->type, values + block * block_size, bytes + offset_of_block(tensor, block));
    }
    ggml_backend_tensor_set(tensor, bytes, 0, ggml_nbytes(tensor));
    free(bytes);
}

float *values_read(const struct ggml_tensor *tensor) {
    const int64_t block_size = ggml_blck_size(tensor->type);
    char *bytes = calloc(ggml_nbytes(tensor) + 1, 1);
    float *values = calloc(ggml_nelements(tensor) + 1, sizeof *values);
    assert_non_null(bytes);
    assert_non_null(values);
    ggml_backend_tensor_get(tensor, bytes, 0, ggml_nbytes(tensor));
    for (int64_t block = 0; block < ggml_nelements(tensor) / block_size; block++) {
        decode_block(tensor->type, bytes + offset_of_block(tensor, block), values + block * block_size);
    }
    free(bytes);
    return values;
}

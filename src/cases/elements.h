// The elements of a tensor in host memory as floats, whatever its type and strides.
#pragma once

#include "base/support.h"
#include "ggml.h"
#include "kernel/op.h"

static inline bool elements_are_indices(enum ggml_type type) {
    return type == GGML_TYPE_I32 || type == GGML_TYPE_I64;
}

#define ELEMENTS_LARGEST_BLOCK 256

// One block, which for a plain type is one element.
void elements_decode(enum ggml_type type, const void *block, float *values);
void elements_encode(enum ggml_type type, const float *values, void *block);

// For qsort: orders floats, or records that start with one.
int elements_ascending(const void *a, const void *b);

// From the tensor's first byte. Rows count over dimensions 1 to 3.
size_t elements_row_offset(const struct ggml_tensor *tensor, int64_t row);

// `data` stands in for the tensor's own.
void elements_read_row(const struct ggml_tensor *tensor, const void *data, int64_t row, float *values);
// In index order. The caller frees them. NULL for a NULL tensor, and when out of memory.
float *elements_read(const struct ggml_tensor *tensor);

// These leave the gaps of a view alone.
void elements_write_row(const struct ggml_tensor *tensor, int64_t row, const float *values);
void elements_copy(const struct ggml_tensor *layout, void *target, const void *source);

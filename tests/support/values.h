// A tensor's elements as floats in index order, whatever its type, strides and backend.
#pragma once

#include "ggml.h"

// Sets the bytes in a view's gaps to 0xff, which is NaN in every float type.
void values_write(struct ggml_tensor *tensor, const float *values);
// The caller frees them.
float *values_read(const struct ggml_tensor *tensor);

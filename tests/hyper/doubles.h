// Tensors as the float64 references take them.
#pragma once

#include "ggml.h"

// In index order. The caller frees them. NULL for NULL.
double *doubles_read(const struct ggml_tensor *tensor);
// Holds the tensor's NMSE to the bound, and frees the reference.
void assert_near_reference(const struct ggml_tensor *tensor, double *reference, double bound);

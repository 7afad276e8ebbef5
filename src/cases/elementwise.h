// The float64 references of the ops on elements and rows, which kernels fuse into their neighbours.
#pragma once

#include "cases/float64.h"

float64_reference binary_reference, add_id_reference, unary_reference, glu_reference, norm_reference,
    sum_rows_reference, soft_max_reference, soft_max_back_reference, argsort_reference, copy_reference,
    concat_reference, ssm_conv_reference;

// Whether unary_reference or glu_reference knows the function of this UNARY or GLU node.
bool function_is_known(const struct ggml_tensor *node);

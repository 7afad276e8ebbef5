// The float64 references, applied to a node whose tensors are in host memory. They cover f32 results of:
//
// - MUL_MAT, MUL_MAT_ID, FLASH_ATTN_EXT, LIGHTNING_INDEXER, GATED_DELTA_NET, SSM_CONV and the DSV4_HC ops;
// - ADD, SUB, MUL, DIV, ADD_ID, UNARY, GLU, SCALE, CLAMP, LEAKY_RELU, SQR, SQRT, LOG, SIN and COS;
// - NORM, RMS_NORM, L2_NORM, SUM_ROWS, and SOFT_MAX without a mask or sinks;
// - IM2COL, IM2COL_3D, all the convolutions, and SOFT_MAX_BACK;
// - GET_ROWS, CPY, CONT, DUP, CONCAT, ACC and SET;
//
// and ARGSORT.
#pragma once

#include "base/error.h"
#include "ggml.h"

bool float64_covers(const struct ggml_tensor *node);
// ROPE and SET_ROWS can be computed too, for a case that has no CPU backend. They are not covered, since ggml
// defines them by their roundings: far into a context, those of ROPE's angles amount to hundredths of a
// radian.
bool float64_stands_in(const struct ggml_tensor *node);
// Writes the result, rounded to f32. What the op leaves unwritten becomes NaN.
bool float64_compute(struct ggml_tensor *node, struct error *error);

// One op's reference. `sources` holds the elements of each source in index order, and `result` starts as
// zeros. It fails when out of memory.
typedef bool float64_reference(const struct ggml_tensor *node, float *const sources[], double *result);

static inline float float64_parameter(const struct ggml_tensor *node, int word) {
    float value = 0;
    memcpy(&value, &node->op_params[word], sizeof value);
    return value;
}

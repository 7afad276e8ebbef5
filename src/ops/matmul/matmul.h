// What other families see of matmul: a descriptor, how to fill it from nodes, and how to lower it.
//
//   result[M, N] = epilogue(weights[K, M] x prologue(input)[K, N])
//
// A column is one vector of the input or of the result. A routed matmul (MUL_MAT_ID) has a matrix for each
// expert, and a result column for each pair of a token and one of its slots, the places of its experts.
#pragma once

#include "kernel/patches.h"
#include "kernel/weights.h"
#include "ops/matmul/epilogue.h"
#include "ops/matmul/prologue.h"

// The types that kernels take their input in; convert_input.h has their layouts.
enum input_type { INPUT_F32, INPUT_F16, INPUT_INT8, INPUT_INT8_32 };

struct matmul {
    struct format format;
    const struct value *weights; // [K, M, ...]
    const struct value *input;   // [K, ...]. It gives the shape; kernels get the values through the prologue
    const struct value *ids;     // [used, tokens]; NULL unless routed
    // If a kernel may pick the experts for itself, the ids are the top k of scores [experts, tokens], plus
    // any biases [experts].
    const struct value *scores, *biases;
    const struct value *result; // packed columns of M floats, in any shape
    struct prologue prologue;
    struct epilogue epilogue;
    enum input_type least_precision; // that the node lets its input be converted to
    bool is_hadamard;                // the weights are, by the node's hint
    // Only for timing: the matmul is repeated on so many more copies of the weights, `stride` bytes apart.
    struct {
        uint64_t count, stride;
    } later_copies;
};

// Reads a MUL_MAT or MUL_MAT_ID node, and takes no other.
bool matmul_read(struct builder *builder, struct node *node, struct matmul *matmul);

// For a fusion rule: takes the matmul that `value` is computed from by a chain, with the chain and with the
// matmul's prologue. The chain is put in front of the one in `epilogue`, and the result is `value`.
bool matmul_take(struct builder *builder, const struct value *value, const struct epilogue *epilogue,
                 struct matmul *matmul);

// Whether one kernel can compute this routed matmul and the MoE combine. Otherwise its epilogue may have
// none.
bool matmul_can_combine(const struct builder *builder, const struct matmul *matmul);

// Writes RMS_NORM(source) * gain with the bits that a matmul gets by recomputing it. Returns false, having
// emitted nothing, if no matmul could recompute it.
bool matmul_emit_norm(struct builder *builder, const struct value *source, float epsilon,
                      const struct value *gain, const struct value *result);

// Chooses kernels and emits their dispatches.
void matmul_lower(struct builder *builder, const struct matmul *matmul);

// A GEMM with im2col as its prologue, whose kernels gather the patches from the image:
//
//   result[places, filters, batch] = epilogue(patches[K, places] x filters[K, filters])
struct implicit_gemm {
    struct patches patches;
    struct value filters;       // a matrix of floats, with any strides
    const struct value *result; // packed f32, in any shape
    bool columns_span_batch;    // the result is [places, batch, filters], as that of a MUL_MAT is
    enum input_type least_precision;
    struct epilogue epilogue; // a chain alone
};

static inline uint64_t implicit_gemm_column_rows(const struct implicit_gemm *gemm) {
    return (uint64_t)(patches_places(&gemm->patches) * (gemm->columns_span_batch ? gemm->patches.batch : 1));
}

// Chooses a kernel and emits its dispatch, or declines.
bool implicit_gemm_lower(struct builder *builder, const struct implicit_gemm *gemm);

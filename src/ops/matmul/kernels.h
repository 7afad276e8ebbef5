// Inside the matmul family: the configurations of its kernels, and the steps from there to dispatches.
#pragma once

#include "ops/matmul/matmul.h"

// How many neighbouring columns share a matrix; if routed, the tokens.
uint64_t matmul_tokens(const struct matmul *matmul);

// Grouping by expert pays only where experts have tokens to share their tiles.
static inline bool grouping_can_pay(uint64_t tokens, uint64_t used, uint64_t experts) {
    return 2 * tokens * used > experts;
}

// The columns of M floats that the matmul stores.
static inline uint64_t matmul_result_columns(const struct matmul *matmul) {
    return (uint64_t)(value_elements(matmul->result) / matmul->weights->ne[1]);
}

// A kernel, and how a matmul is cut up for it.
struct matmul_config {
    struct gpu_kernel kernel;
    enum input_type input_type;
    bool is_gemm;
    bool reads_input;                  // where it is, through the prologue, and not a converted copy
    bool picks_experts;                // from the logits, and does not read the ids
    uint32_t block_rows, block_tokens; // of results, for each workgroup
    uint32_t split_k;
};

// hadamard.c: false if the fast transform does not fit, which leaves the plain matmul.
bool hadamard_emit(struct builder *builder, const struct matmul *matmul);

// gemv.c
struct matmul_config gemv_configure(const struct builder *builder, const struct matmul *matmul);

// gemm.c
int gemm_shape_count(void);
// Fails if the device cannot run this shape. Shape 0 runs everywhere.
bool gemm_configure(const struct builder *builder, const struct matmul *matmul, int shape, uint32_t split_k,
                    struct matmul_config *config);

// trust.c: see select/self_test.h.
bool matmul_passes_self_test(struct builder *builder, const struct matmul *matmul,
                             const struct matmul_config *config);

// choose.c
struct matmul_config matmul_choose(struct builder *builder, const struct matmul *matmul);

// emit.c
void matmul_emit(struct builder *builder, const struct matmul *matmul, const struct matmul_config *config);
// The most that split-K's partial sums may take, before builder_scaled.
#define MAX_SPLIT_K_BYTES (24 * MIB)

// convert_input.c
uint64_t input_padded_k(const struct matmul *matmul);
uint64_t input_column_bytes(const struct matmul *matmul, enum input_type type);
// The stride between the prologue's columns if the GEMV kernel can read them where they are, else 0.
uint64_t input_even_stride(const struct prologue *prologue);
void input_convert(struct builder *builder, const struct matmul *matmul, enum input_type type, uint64_t first,
                   uint64_t count, struct range target);

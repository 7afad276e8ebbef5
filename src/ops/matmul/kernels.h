// Inside the matmul family: the configurations of its kernels, and the steps from there to dispatches.
#pragma once

#include "kernel/variant.h"
#include "ops/matmul/matmul.h"

// How many neighbouring columns share a matrix; if routed, the tokens.
uint64_t matmul_tokens(const struct matmul *matmul);

// Grouping by expert pays only where experts have tokens to share their tiles.
static inline bool grouping_can_pay(uint64_t tokens, uint64_t used, uint64_t experts) {
    return 2 * tokens * used > experts;
}

// Whether so few tokens share each matrix that the GEMV kernel may be the only choice, as the MoE combine
// makes it.
bool matmul_has_few_tokens(const struct matmul *matmul);

// The matrices that a result comes from: two with a gate.
static inline uint32_t matmul_sides(const struct matmul *matmul) {
    return matmul->epilogue.gate.weights ? 2 : 1;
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
    bool is_grouped;    // a GEMV that takes tiles of pairs (routing.h), as every routed GEMM does
    bool reads_input;   // where it is, through the prologue, and not a converted copy
    bool picks_experts; // from the scores, and does not read the ids
    uint32_t block_rows, block_tokens; // of results, for each workgroup
    uint32_t split_k;
    bool reduces_vec4s; // with split-K
};

// Whether a kernel that is estimated to keep this many registers for each thread will not spill. The
// estimates are fitted to Mesa's compilers for AMD and Intel.
static inline bool registers_suffice(const struct gpu_caps *caps, const struct gpu_kernel *kernel,
                                     uint64_t estimate) {
    return !(caps->quirks & QUIRK_SPILLS_READILY) || estimate <= gpu_kernel_registers(caps, kernel);
}

// mul_mat.c
bool value_is_from_matmul(const struct value *value);
// The part of matmul_take that leaves the prologue plain.
bool matmul_take_with_chain(struct builder *builder, const struct value *value,
                            const struct epilogue *epilogue, struct matmul *matmul);

// gate.c: whether the GLU node looks like one that the matmuls before it will compute.
bool glu_suits_epilogue(const struct node *glu);

// hadamard.c: false if the fast transform does not fit, which leaves the plain matmul.
bool hadamard_emit(struct builder *builder, const struct matmul *matmul);

// gemv.c
// The zero value leaves every choice to the problem's sizes. None of these changes a bit of the result.
struct gemv_shape {
    uint32_t rows;   // of a team
    bool is_small;   // workgroups are half as large
    bool is_unfused; // the prologue always has a dispatch of its own
    bool is_grouped; // the tokens of an expert share its decoding
};

// The `configure` of a variant whose parameters are a struct gemv_shape.
const char *gemv_configure(const struct builder *builder, const void *problem, const void *parameters,
                           void *configured);

// gemv_tuning.c
// Completes a key whose sizes are the problem's. False if the problem is not worth timing.
bool gemv_tuning_key(const struct builder *builder, const struct matmul *matmul, struct tuning_key *key);
void gemv_tuning_case(struct variant_case *c, const struct tuning_key *key, struct matmul *matmul);
bool gemv_is_plausible(const struct builder *builder, const struct variant *variant,
                       const struct matmul *matmul, const struct matmul_config *config);
// The `emit` of the GEMV kernel's variants.
void gemv_emit(struct builder *builder, const void *problem, const void *config);

// gemm.c
// How weights reach the tiles, and how the input is staged beside them; see the shaders.
enum gemm_route {
    GEMM_STAGED,
    GEMM_DIRECT,
    GEMM_SIDE_BY_SIDE,
    GEMM_WINDOWED,
    GEMM_PORTABLE,
    GEMM_DOT_INT8,
    GEMM_COOPMAT_INT8
};

struct gemm_shape {
    enum gemm_route route;
    // A workgroup is `down` x `across` subgroups, each with row_tiles x token_tiles of the device's tiles.
    struct coopmat_shape {
        uint32_t down, across, row_tiles, token_tiles;
        uint32_t subgroup_size; // 0 for the device's default
        bool compiles_quickly;  // it takes the compact build where unrolling is slow
    } coopmat;
    struct portable_shape {
        uint32_t threads, block_rows, block_tokens;
    } portable;
    struct dot_shape {
        uint32_t block_rows, block_tokens, thread_rows, thread_tokens;
    } dot;
    bool has_two_buffers; // of an integer GEMM, if they fit
    bool replaces_direct; // it is offered only where the direct kernels cannot run
    bool has_headroom;    // its tokens are a little over a power of two, as many experts' are
    bool is_spare;        // it is so like another that only an exhaustive search times it
    uint32_t split_k;
};

// The `configure` of a variant whose parameters are a struct gemm_shape.
const char *gemm_configure(const struct builder *builder, const void *problem, const void *parameters,
                           void *configured);

// Sets the constants of gemm_store.glsl.
void gemm_specialise_store(const struct epilogue *epilogue, bool is_wide, struct gpu_kernel *kernel);

static inline uint64_t partial_sum_bytes(const struct matmul *matmul, uint64_t split_k) {
    return split_k * matmul_sides(matmul) * value_bytes(matmul->result);
}

// gemm_int8.c: the parts of gemm_configure for its two routes. Where registers are few, a thread gets fewer
// rows.
const char *gemm_configure_dot_int8(const struct gpu_caps *caps, const struct matmul *matmul,
                                    const struct gemm_shape *shape, struct matmul_config *config);
const char *gemm_configure_coopmat_int8(const struct gpu_caps *caps, const struct matmul *matmul,
                                        const struct gemm_shape *shape, struct matmul_config *config);

// implicit.c
struct implicit_config {
    struct gpu_kernel kernel;
    uint32_t block_rows, block_columns;
};

// variants.c: 12, 16, 24, 32, 48, 64, 96, ...
uint64_t round_to_half_octave(uint64_t size);

// case.c
// The sizes of a tuning key. Tokens are those of each matrix or, if routed, of all; USED is 0 unless routed.
// GEMV is 0 unless only the GEMV kernel's variants are ranked.
enum { KEY_K, KEY_M, KEY_MATRICES, KEY_TOKENS, KEY_USED, KEY_PRECISION, KEY_GEMV };
void matmul_self_test_case(struct variant_case *c, const void *problem, void *configured,
                           void *small_problem);
uint32_t matmul_modes(const void *problem, const void *config);
void matmul_tuning_case(struct variant_case *c, const struct tuning_key *key, void *problem);
enum { IMPLICIT_KEY_K, IMPLICIT_KEY_ROWS, IMPLICIT_KEY_COLUMNS, IMPLICIT_KEY_PADDED, IMPLICIT_KEY_PRECISION };
void implicit_self_test_case(struct variant_case *c, const void *problem, void *configured,
                             void *small_problem);
void implicit_tuning_case(struct variant_case *c, const struct tuning_key *key, void *problem);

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

// Picks the config for a product: fixed up to MAX_FIXED_TOKENS, and by timing a stand-in above that.
#include <inttypes.h>
#include <stdio.h>

#include "ops/matmul/kernels.h"
#include "ops/matmul/routing.h"
#include "select/tuning.h"
#include "shaders.h"

// Candidate 0 is the matrix-vector kernel; then come the tile shapes, each with 1, 2, 4 and 8 splits.
#define SPLIT_K_CHOICES 4
#define FIRST_GEMM 1

// Smaller products take a few microseconds by any config, and are not worth compiling candidates for.
#define MIN_TUNED_WEIGHTS 32768
// Up to this many multiplications the matrix-vector kernel is done before tiles could be filled.
#define MAX_TINY_PRODUCT (1 << 24)
// These leave any tile mostly empty.
#define FEW_ROWS 8
// A stand-in is cut down to these, which still fill any device many times over.
#define MAX_TRIAL_WEIGHT_BYTES (256 * MIB)
#define MAX_TRIAL_TOKENS 4096
#define MAX_TRIAL_RESULTS (32 * MIB)

// Token counts are rounded up, so that prompts of every length share a few measurements.
struct trial {
    struct format format;
    enum input_type least_precision;
    uint64_t depth, rows, matrices;
    uint64_t tokens; // for each matrix or, if routed, in all
    uint64_t used;   // 0 unless routed
};

static bool candidate_config(const struct builder *builder, const struct matmul *matmul, int candidate,
                             struct matmul_config *config) {
    if (candidate < FIRST_GEMM) {
        *config = gemv_configure(builder, matmul);
        return true;
    }
    return gemm_configure(builder, matmul, (candidate - FIRST_GEMM) / SPLIT_K_CHOICES,
                          1U << (candidate - FIRST_GEMM) % SPLIT_K_CHOICES, config);
}

// Leaves out what cannot win, which saves compiling it.
static bool is_plausible(const struct trial *trial, const struct matmul_config *config) {
    const uint64_t tokens_a_matrix =
        trial->used ? divide_up(trial->tokens * trial->used, trial->matrices) : trial->tokens;
    if (!config->is_gemm) {
        return trial->rows <= 8ULL * FEW_ROWS || tokens_a_matrix <= (trial->used ? 4 : 64);
    }
    if (trial->used && !grouping_can_pay(trial->tokens, trial->used, trial->matrices)) {
        return false;
    }
    return config->block_tokens <= max_u64((trial->used ? 4 : 2) * tokens_a_matrix, 32) &&
           8 * (uint64_t)config->block_tokens >= min_u64(tokens_a_matrix, 512) &&
           trial->depth >= 128ULL * (config->split_k - 1);
}

static struct value stand_in(struct builder *builder, enum ggml_type type, uint64_t ne0, uint64_t ne1,
                             uint64_t ne2) {
    return builder_temporary_value(builder, type,
                                   (int64_t[GGML_MAX_DIMS]){(int64_t)ne0, (int64_t)ne1, (int64_t)ne2});
}

static void scatter_ids(struct builder *builder, const struct trial *trial, const struct value *ids) {
    const routing_arguments arguments = {.ids = bind_value(builder, ACCESS_WRITE, ids),
                                         .used = (u32)trial->used,
                                         .tokens = (u32)trial->tokens,
                                         .experts = (u32)trial->matrices};
    const uint32_t threads = builder_threads(builder, 128);
    builder_emit(builder,
                 &(struct dispatch){.kernel = {&shader_scatter_ids, threads},
                                    .grid = {(uint32_t)divide_up(trial->used * trial->tokens, threads)},
                                    WITH_ARGUMENTS(arguments)});
}

static bool run_trial(struct builder *builder, const void *context, int candidate) {
    const struct trial *trial = context;
    const uint64_t across = trial->used ? trial->used : trial->tokens;
    const uint64_t deep = trial->used ? trial->tokens : trial->matrices;
    const struct value weights =
        stand_in(builder, trial->format.type, trial->depth, trial->rows, trial->matrices);
    const struct value result = stand_in(builder, GGML_TYPE_F32, trial->rows, across, deep);
    const struct value ids = stand_in(builder, GGML_TYPE_I32, across, deep, 1);
    const struct value input = stand_in(builder, GGML_TYPE_F32, trial->depth, trial->used ? 1 : across, deep);
    const struct matmul matmul = {.format = trial->format,
                                  .weights = &weights,
                                  .ids = trial->used ? &ids : NULL,
                                  .result = &result,
                                  .input = &input,
                                  .prologue = prologue_plain(&input),
                                  .least_precision = trial->least_precision};
    struct matmul_config config;
    if (!candidate_config(builder, &matmul, candidate, &config) ||
        (candidate != FIRST_GEMM && !is_plausible(trial, &config)) ||
        !matmul_passes_self_test(builder, &matmul, &config)) {
        return false;
    }
    if (matmul.ids) {
        scatter_ids(builder, trial, &ids);
    }
    matmul_emit(builder, &matmul, &config);
    return true;
}

// 12, 16, 24, 32, 48, 64, 128, 256, ...
static uint64_t round_tokens(uint64_t tokens) {
    const uint64_t power = power_of_two_at_least(tokens);
    return power <= 64 && tokens <= power / 4 * 3 ? power / 4 * 3 : power;
}

static struct trial trial_of(const struct matmul *matmul) {
    const struct value *weights = matmul->weights;
    struct trial trial = {.format = matmul->format,
                          .least_precision = matmul->least_precision,
                          .depth = (uint64_t)weights->ne[0],
                          .rows = (uint64_t)weights->ne[1],
                          .tokens = min_u64(round_tokens(matmul_tokens(matmul)), MAX_TRIAL_TOKENS),
                          .used = matmul->ids ? (uint64_t)matmul->ids->ne[0] : 0};
    trial.matrices =
        matmul->ids ? (uint64_t)weights->ne[2] : (uint64_t)value_rows(matmul->input) / matmul_tokens(matmul);
    if (!matmul->ids && trial.matrices > 1) {
        // Attention without its fused op, where one side or the other grows with the context.
        trial.depth = max_u64(power_of_two_at_least(trial.depth), (uint64_t)ggml_blck_size(weights->type));
        trial.rows = power_of_two_at_least(trial.rows);
    }
    const uint64_t columns = trial.tokens * (trial.used ? trial.used : trial.matrices);
    const uint64_t most_rows = min_u64(
        MAX_TRIAL_WEIGHT_BYTES / (trial.matrices * ggml_row_size(weights->type, (int64_t)trial.depth)),
        MAX_TRIAL_RESULTS / max_u64(columns, 1));
    trial.rows = min_u64(trial.rows, max_u64(most_rows / 256, 1) * 256);
    return trial;
}

static int choose_candidate(struct builder *builder, const struct matmul *matmul) {
    const struct trial trial = trial_of(matmul);
    struct tuning_question question = {.candidate_count = FIRST_GEMM + SPLIT_K_CHOICES * gemm_shape_count(),
                                       .unmeasured = trial.rows <= FEW_ROWS ? 0 : FIRST_GEMM,
                                       .trial = run_trial,
                                       .problem = &trial};
    // A software device takes seconds to compile each candidate, and none of them is fast there.
    if (value_elements(matmul->weights) < MIN_TUNED_WEIGHTS || builder_caps(builder)->kind == GPU_SOFTWARE) {
        return question.unmeasured;
    }
    if (value_elements(matmul->result) <= MAX_TINY_PRODUCT / matmul->weights->ne[0]) {
        return 0;
    }
    (void)snprintf(question.key, sizeof question.key,
                   "product:%s:%" PRIu64 "x%" PRIu64 "x%" PRIu64 ":tokens=%" PRIu64 ":used=%" PRIu64
                   ":narrowing=%d",
                   ggml_type_name(trial.format.type), trial.depth, trial.rows, trial.matrices, trial.tokens,
                   trial.used, (int)trial.least_precision);
    return builder_choose(builder, &question);
}

// Where there are several matrices, the columns that share one may be heads as well as tokens.
static bool has_fixed_arithmetic(const struct matmul *matmul) {
    const bool per_head = !matmul->ids && matmul->weights->ne[2] > 1;
    return (per_head ? (uint64_t)matmul->input->ne[1] : matmul_tokens(matmul)) <= MAX_FIXED_TOKENS;
}

static struct matmul_config preferred_config(struct builder *builder, const struct matmul *matmul) {
    if (has_fixed_arithmetic(matmul)) {
        return gemv_configure(builder, matmul);
    }
    // The stand-in's splits may take too much scratch at the real size.
    struct matmul_config config;
    int candidate = choose_candidate(builder, matmul);
    while (!candidate_config(builder, matmul, candidate, &config)) {
        candidate--;
    }
    return config;
}

struct matmul_config matmul_choose(struct builder *builder, const struct matmul *matmul) {
    struct matmul_config config = preferred_config(builder, matmul);
    if (matmul_passes_self_test(builder, matmul, &config) ||
        (gemm_configure(builder, matmul, 0, 1, &config) &&
         matmul_passes_self_test(builder, matmul, &config))) {
        return config;
    }
    // The portable tier takes what must not be narrowed.
    struct matmul exact = *matmul;
    exact.least_precision = INPUT_F32;
    if (!gemm_configure(builder, &exact, 0, 1, &config) ||
        !matmul_passes_self_test(builder, matmul, &config)) {
        config = gemv_configure(builder, matmul);
        matmul_passes_self_test(builder, matmul, &config);
    }
    return config;
}

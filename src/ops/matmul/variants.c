// The variants of matmul. Up to MAX_FIXED_TOKENS only the GEMV kernel's compete, which all give the same
// bits.
#include "ops/matmul/kernels.h"
#include "ops/table.h"

// Smaller weights take a few microseconds with any variant, and are not worth compiling the others for.
#define MIN_TUNED_WEIGHTS 32768
// Up to this many multiplications the GEMV kernel is done before tiles could be filled.
#define MAX_TINY_MULTIPLICATIONS (1 << 24)
// So few rows leave any tile mostly empty.
#define FEW_ROWS 8
// The dummy tensors are cut down to these, which still fill any device many times over.
#define MAX_TIMED_WEIGHT_BYTES (256 * MIB)
#define MAX_TIMED_TOKENS 4096
#define MAX_TIMED_RESULTS (32 * MIB)
// Such a size is seldom a passing prompt. It is an encoder's, or a whole micro-batch, and comes again and
// again.
#define LEAST_FINELY_TIMED_TOKENS 1024

static void emit(struct builder *builder, const void *problem, const void *config) {
    matmul_emit(builder, problem, config);
}

// clang-format off
#define GEMM_SPLIT(name, split, ...) \
    {name "_splitk" #split, gemm_configure, emit, &(const struct gemm_shape){__VA_ARGS__, .split_k = (split)}, true}
// The whole of K in a workgroup, and K split several ways. One of those comes close to filling the device evenly.
#define GEMM(name, needs_timing, ...) \
    {name, gemm_configure, emit, &(const struct gemm_shape){__VA_ARGS__, .split_k = 1}, needs_timing}, \
    GEMM_SPLIT(name, 2, __VA_ARGS__), GEMM_SPLIT(name, 3, __VA_ARGS__), GEMM_SPLIT(name, 4, __VA_ARGS__), \
    GEMM_SPLIT(name, 8, __VA_ARGS__)

// A name gives a workgroup's rows and tokens. With tiles smaller than 16x16 they may be fewer.
static const struct variant variants[] = {
    GEMM("gemm_coopmat_staged_64x64",       false, GEMM_STAGED,       .coopmat = {2, 2, 2, 2, .compiles_quickly = true}),
    GEMM("gemm_coopmat_staged_128x128",     true,  GEMM_STAGED,       .coopmat = {2, 2, 4, 4}),
    GEMM("gemm_coopmat_staged_64x256",      true,  GEMM_STAGED,       .coopmat = {1, 4, 4, 4}),
    GEMM("gemm_coopmat_staged_128x32",      true,  GEMM_STAGED,       .coopmat = {4, 1, 2, 2}),
    GEMM("gemm_coopmat_staged_128x64",      true,  GEMM_STAGED,       .coopmat = {4, 1, 2, 4}, .replaces_direct = true),
    GEMM("gemm_coopmat_staged_64x16",       true,  GEMM_STAGED,       .coopmat = {2, 1, 2, 1}, .replaces_direct = true),
    GEMM("gemm_coopmat_staged_128x128_subgroup64", true, GEMM_STAGED, .coopmat = {2, 2, 4, 4, 64}),
    GEMM("gemm_coopmat_direct_128x128",     true,  GEMM_SIDE_BY_SIDE, .coopmat = {4, 1, 2, 8}),
    GEMM("gemm_coopmat_direct_256x128",     true,  GEMM_SIDE_BY_SIDE, .coopmat = {8, 1, 2, 8}, .is_spare = true),
    GEMM("gemm_coopmat_direct_128x80",      true,  GEMM_SIDE_BY_SIDE, .coopmat = {4, 1, 2, 5}, .has_headroom = true),
    GEMM("gemm_coopmat_direct_128x64",      true,  GEMM_SIDE_BY_SIDE, .coopmat = {4, 1, 2, 4}),
    GEMM("gemm_coopmat_direct_128x64_wide", true,  GEMM_SIDE_BY_SIDE, .coopmat = {8, 1, 1, 4}, .is_spare = true),
    GEMM("gemm_coopmat_direct_128x48",      true,  GEMM_DIRECT,       .coopmat = {8, 1, 1, 3}, .has_headroom = true),
    GEMM("gemm_coopmat_direct_128x32",      true,  GEMM_DIRECT,       .coopmat = {8, 1, 1, 2}),
    GEMM("gemm_coopmat_direct_64x32",       true,  GEMM_DIRECT,       .coopmat = {4, 1, 1, 2}),
    GEMM("gemm_coopmat_direct_64x16",       true,  GEMM_DIRECT,       .coopmat = {4, 1, 1, 1}),
    GEMM("gemm_coopmat_windowed_128x32",    true,  GEMM_WINDOWED,     .coopmat = {8, 1, 1, 2}, .is_spare = true),
    GEMM("gemm_coopmat_windowed_64x16",     true,  GEMM_WINDOWED,     .coopmat = {4, 1, 1, 1}),
    GEMM("gemm_portable_64x32",             false, GEMM_PORTABLE,     .portable = {128, 64, 32}),
    GEMM("gemm_portable_128x64",            true,  GEMM_PORTABLE,     .portable = {256, 128, 64}),
    GEMM("gemm_portable_128x16",            true,  GEMM_PORTABLE,     .portable = {128, 128, 16}),
    GEMM("gemm_dot_int8_64x64",             true,  GEMM_DOT_INT8,     .dot = {64, 64, 4, 8}),
    GEMM("gemm_dot_int8_128x128",           true,  GEMM_DOT_INT8,     .dot = {128, 128, 8, 8}, .has_two_buffers = true),
    GEMM("gemm_dot_int8_128x64",            true,  GEMM_DOT_INT8,     .dot = {128, 64, 8, 8}),
    GEMM("gemm_dot_int8_128x64_wide",       true,  GEMM_DOT_INT8,     .dot = {128, 64, 4, 8}, .has_two_buffers = true, .is_spare = true),
    GEMM("gemm_dot_int8_128x32",            true,  GEMM_DOT_INT8,     .dot = {128, 32, 4, 8}),
    GEMM("gemm_dot_int8_64x16",             true,  GEMM_DOT_INT8,     .dot = {64, 16, 4, 4}),
    GEMM("gemm_coopmat_int8_128x128",       true,  GEMM_COOPMAT_INT8, .coopmat = {4, 2, 2, 4}, .has_two_buffers = true),
    GEMM("gemm_coopmat_int8_128x64",        true,  GEMM_COOPMAT_INT8, .coopmat = {4, 1, 2, 4}, .is_spare = true),
    GEMM("gemm_coopmat_int8_64x64",         true,  GEMM_COOPMAT_INT8, .coopmat = {2, 2, 2, 2}),
    GEMM("gemm_coopmat_int8_128x32",        true,  GEMM_COOPMAT_INT8, .coopmat = {4, 1, 2, 2}, .is_spare = true),
    GEMM("gemm_coopmat_int8_64x16",         true,  GEMM_COOPMAT_INT8, .coopmat = {4, 1, 1, 1}),
    {"gemv_rows1",   gemv_configure, gemv_emit, &(const struct gemv_shape){.rows = 1},          true},
    {"gemv_rows2",   gemv_configure, gemv_emit, &(const struct gemv_shape){.rows = 2},          true},
    {"gemv_rows4",   gemv_configure, gemv_emit, &(const struct gemv_shape){.rows = 4},          true},
    {"gemv_small",   gemv_configure, gemv_emit, &(const struct gemv_shape){.is_small = true},   true},
    {"gemv_unfused", gemv_configure, gemv_emit, &(const struct gemv_shape){.is_unfused = true}, true},
    {"gemv_grouped", gemv_configure, gemv_emit, &(const struct gemv_shape){.is_grouped = true}, true},
    {"gemv",         gemv_configure, gemv_emit, &(const struct gemv_shape){0}, .head_start = 0.05},
};
// clang-format on

// Where there are several matrices, the columns that share one may be heads as well as tokens.
static bool has_fixed_arithmetic(const struct matmul *matmul) {
    const bool per_head = !matmul->ids && matmul->weights->ne[2] > 1;
    return (per_head ? (uint64_t)matmul->input->ne[1] : matmul_tokens(matmul)) <= MAX_FIXED_TOKENS;
}

static bool is_worth_tuning(const struct builder *builder, const struct matmul *matmul) {
    return value_elements(matmul->weights) >= MIN_TUNED_WEIGHTS &&
           !(builder_caps(builder)->quirks & QUIRK_SLOW_GEMM);
}

static bool needs_gemv(const struct builder *builder, const struct matmul *matmul) {
    const bool is_tiny = value_elements(matmul->result) <= MAX_TINY_MULTIPLICATIONS / matmul->weights->ne[0];
    return has_fixed_arithmetic(matmul) || matmul->epilogue.slot_weights ||
           (matmul->epilogue.gate.weights && matmul_has_few_tokens(matmul)) ||
           (is_tiny && is_worth_tuning(builder, matmul));
}

static enum gemm_route route_of(const struct variant *gemm) {
    return ((const struct gemm_shape *)gemm->parameters)->route;
}

// A route's first shape suits the most problems.
static const struct variant *first_of_route(enum gemm_route route) {
    const struct variant *variant = variants;
    while (route_of(variant) != route) {
        variant++;
    }
    return variant;
}

static const struct variant *preferred(const struct builder *builder, const void *problem) {
    const struct matmul *matmul = problem;
    const struct gpu_caps *caps = builder_caps(builder);
    if (needs_gemv(builder, matmul) || matmul->weights->ne[1] <= FEW_ROWS) {
        return &variants[COUNT_OF(variants) - 1];
    }
    return caps->tier == GPU_TIER_PORTABLE && caps->int8_dot ? first_of_route(GEMM_DOT_INT8) : NULL;
}

uint64_t round_to_half_octave(uint64_t size) {
    const uint64_t power = power_of_two_at_least(size);
    return size <= power / 4 * 3 ? power / 4 * 3 : power;
}

// Dense matmuls that share an input run in one level, and fill the device together. So they are ranked as
// one, and a small one needs no split-K. 0 unless the matmul is a plain one of a graph.
static uint64_t rows_of_level(const struct matmul *matmul) {
    const struct storage *storage = matmul->input->storage;
    if (!storage || matmul->ids || !value_is_matrix(matmul->weights)) {
        return 0;
    }
    uint64_t rows = 0;
    for (int i = storage->write_count; i < storage->use_count; i++) {
        const struct node *reader = storage->uses[i].node;
        if (reader->op == OP_MUL_MAT && same_value(reader->sources[1], matmul->input) &&
            value_is_matrix(reader->sources[0])) {
            rows += (uint64_t)reader->sources[0]->ne[1];
        }
    }
    return rows;
}

static bool tuning_key(const struct builder *builder, const void *problem, struct tuning_key *key) {
    const struct matmul *matmul = problem;
    if (!is_worth_tuning(builder, matmul)) {
        return false;
    }
    const struct value *weights = matmul->weights;
    const uint64_t tokens = min_u64(round_to_half_octave(matmul_tokens(matmul)), MAX_TIMED_TOKENS);
    const uint64_t used = matmul->ids ? (uint64_t)matmul->ids->ne[0] : 0;
    const uint64_t matrices =
        matmul->ids ? (uint64_t)weights->ne[2] : (uint64_t)value_rows(matmul->input) / matmul_tokens(matmul);
    uint64_t k = (uint64_t)weights->ne[0], m = (uint64_t)weights->ne[1];
    if (!matmul->ids && matrices > 1) {
        // This is attention without its fused op, where one side or the other grows with the context.
        k = max_u64(power_of_two_at_least(k), (uint64_t)ggml_blck_size(weights->type));
        m = power_of_two_at_least(m);
    }
    *key = (struct tuning_key){weights->type,
                               {[KEY_K] = k,
                                [KEY_M] = m,
                                [KEY_MATRICES] = matrices,
                                [KEY_TOKENS] = tokens,
                                [KEY_USED] = used,
                                [KEY_PRECISION] = matmul->least_precision}};
    if (needs_gemv(builder, matmul)) {
        return gemv_tuning_key(builder, matmul, key);
    }
    m = max_u64(m * matmul_sides(matmul), rows_of_level(matmul)); // a gate's rows are more of the same
    const uint64_t most_m =
        min_u64(MAX_TIMED_WEIGHT_BYTES / (matrices * ggml_row_size(weights->type, (int64_t)k)),
                MAX_TIMED_RESULTS / max_u64(power_of_two_at_least(tokens) * (used ? used : matrices), 1));
    key->sizes[KEY_M] = min_u64(m, max_u64(most_m / 256, 1) * 256);
    return true;
}

// The GEMV kernel's defaults are near its best, so only a single token is worth the others' pipelines.
static bool coarsen(struct tuning_key *key) {
    if (key->sizes[KEY_TOKENS] < LEAST_FINELY_TIMED_TOKENS) {
        key->sizes[KEY_TOKENS] = power_of_two_at_least(key->sizes[KEY_TOKENS]);
    }
    return !key->sizes[KEY_GEMV] || key->sizes[KEY_TOKENS] == 1;
}

static void tuning_case(struct variant_case *c, const struct tuning_key *key, void *problem) {
    if (key->sizes[KEY_GEMV]) {
        gemv_tuning_case(c, key, problem);
    } else {
        matmul_tuning_case(c, key, problem);
    }
}

static bool is_plausible(const struct builder *builder, const struct tuning_key *key,
                         const struct variant *variant, const void *problem, const void *configured) {
    const struct matmul_config *config = configured;
    const uint64_t used = key->sizes[KEY_USED], tokens = key->sizes[KEY_TOKENS],
                   matrices = key->sizes[KEY_MATRICES];
    const uint64_t tokens_a_matrix = used ? divide_up(tokens * used, matrices) : tokens;
    if (key->sizes[KEY_GEMV]) {
        return gemv_is_plausible(builder, variant, problem, config);
    }
    if (config->is_grouped) {
        return grouping_can_pay(tokens, used, matrices) && tokens_a_matrix <= 8;
    }
    if (!config->is_gemm) {
        return !variant->needs_timing &&
               (key->sizes[KEY_M] <= 8ULL * FEW_ROWS || tokens_a_matrix <= (used ? 2 : 64));
    }
    const enum gemm_route route = route_of(variant);
    if (route == GEMM_DOT_INT8 && !builder_caps(builder)->int8_dot) {
        return false;
    }
    // A driver may emulate its matrices, so each route without them enters one shape against them.
    const bool has_matrices = !variant_configure(builder, &variants[0], problem, &(struct matmul_config){0});
    if (has_matrices && (route == GEMM_PORTABLE || route == GEMM_DOT_INT8)) {
        return variant == first_of_route(route);
    }
    const struct gemm_shape *shape = variant->parameters;
    const uint64_t block_tokens = config->block_tokens;
    const bool suits_tokens =
        shape->has_headroom ? used && tokens_a_matrix < block_tokens && block_tokens < 2 * tokens_a_matrix
                            : block_tokens <= max_u64((used ? 4 : 2) * tokens_a_matrix, 32) &&
                                  8 * block_tokens >= min_u64(tokens_a_matrix, 512);
    return !variant->needs_timing || ((!used || grouping_can_pay(tokens, used, matrices)) &&
                                      ((suits_tokens && !shape->is_spare) || key->is_exhaustive) &&
                                      key->sizes[KEY_K] >= 128ULL * (config->split_k - 1));
}

const struct family matmul_family = {.name = "matmul",
                                     WITH_VARIANTS(variants),
                                     .problem_bytes = sizeof(struct matmul),
                                     .config_bytes = sizeof(struct matmul_config),
                                     .preferred = preferred,
                                     .self_test_case = matmul_self_test_case,
                                     .modes = matmul_modes,
                                     .tuning_key = tuning_key,
                                     .size_names = {"k", "m", "matrices", "tokens", "used", "input", "gemv"},
                                     .tuning_case = tuning_case,
                                     .coarsen = coarsen,
                                     .is_plausible = is_plausible};

void matmul_lower(struct builder *builder, const struct matmul *matmul) {
    variant_lower(builder, &matmul_family, matmul, &(struct matmul_config){0});
}

// The configuration of the GEMV kernel.
#include "ops/matmul/gemv.h"

#include "ops/matmul/kernels.h"
#include "shaders.h"

// A team grows until the matmul has about this many threads: enough loads in flight to hide memory's latency.
#define WANTED_THREADS 131072
// Workgroups that run the prologue all compute the same column. Up to this many elements in all, that takes
// less time than the barrier after a dispatch that converts it once.
#define MAX_PROLOGUE_ELEMENTS 2200000
// With more weights than this a barrier is nothing beside the time to read them, which the prologue slows.
#define MAX_PROLOGUE_WEIGHTS (1 << 26)
#define PROLOGUE_THREADS 512
#define MAX_PROLOGUE_PASSES 4
#define MAX_PROLOGUE_VEC4S 8 // for each thread
// Up to this many rows get a team each.
#define FEW_ROWS 512
// Every workgroup that picks its expert ranks them all, so few and large ones are best.
#define PICKING_THREADS 512
#define MAX_PICKED_LOGITS 16 // for each lane
// With the MoE combine a workgroup computes one input for each expert, so it needs more threads.
#define COMBINE_THREADS 1024
// More threads would leave too few registers for each.
#define MAX_THREADS_FOR_FOUR_ROWS 512

// The team depends on the weights alone, since it decides the order of the sums.
static uint32_t choose_team(const struct builder *builder, const struct matmul *matmul) {
    const struct value *weights = matmul->weights;
    const uint64_t pieces = matmul->format.is_float
                                ? divide_up(ggml_row_size(weights->type, weights->ne[0]), 16)
                                : (uint64_t)weights->ne[0] / 32;
    const uint64_t rows =
        (uint64_t)weights->ne[1] * (uint64_t)(matmul->ids ? matmul->ids->ne[0] : weights->ne[2]);
    const uint64_t wanted = max_u64(power_of_two_at_least(divide_up(4 * (uint64_t)WANTED_THREADS, rows)), 32);
    // Once the device is full, two pieces for each thread beat a sum across subgroups.
    const bool shares_out = pieces > 32 && rows * pieces >= 2ULL * WANTED_THREADS;
    const uint64_t useful = max_u64(power_of_two_at_least(pieces) / (shares_out ? 2 : 1), 4);
    const uint64_t widest = matmul->format.is_float ? 256 : rows <= FEW_ROWS ? 128 : 64;
    return (uint32_t)min_u64(min_u64(wanted, useful), builder_threads(builder, widest));
}

static uint32_t summed_slots(const struct matmul *matmul) {
    return matmul->ids && matmul->epilogue.slot_weights ? (uint32_t)matmul->ids->ne[0] : 1;
}

// Columns share the work of decoding a row. A lone one is done sooner by more threads with shorter programs,
// until they are so many that only the bandwidth counts.
static uint32_t choose_rows(const struct matmul *matmul, uint32_t team, uint32_t block_tokens) {
    if (!matmul->ids && matmul->weights->ne[1] * matmul->weights->ne[2] <= FEW_ROWS) {
        return 1;
    }
    const uint64_t row_threads = (uint64_t)value_elements(matmul->result) * summed_slots(matmul) * team;
    return block_tokens == 1 && row_threads <= 8 * (uint64_t)WANTED_THREADS ? 2 : GEMV_MAX_ROWS;
}

// The threads of a workgroup for each slot that it sums, which are a power of two.
static uint32_t slot_threads(const struct builder *builder, uint32_t team, uint32_t slots, uint32_t wanted) {
    const uint32_t share = builder_threads(builder, wanted) / slots;
    return builder_threads(builder, max_u64(team, power_of_two_at_least(share + 1) / 2));
}

static struct matmul_config configure(const struct builder *builder, const struct matmul *matmul,
                                      uint32_t wanted_threads, uint32_t passes) {
    const uint64_t tokens = matmul->ids ? 1 : matmul_tokens(matmul);
    const uint32_t block_tokens = (uint32_t)divide_up(tokens, divide_up(tokens, MAX_FIXED_TOKENS));
    const uint32_t team = choose_team(builder, matmul);
    const uint32_t rows = choose_rows(matmul, team, block_tokens);
    const uint32_t most_threads = rows > 2 ? MAX_THREADS_FOR_FOUR_ROWS : wanted_threads;
    const uint32_t slots = summed_slots(matmul),
                   threads = slot_threads(builder, team, slots, min_u64(wanted_threads, most_threads));
    const bool floats = matmul->format.is_float || matmul->least_precision != INPUT_INT8;
    struct matmul_config config = {
        .kernel = {&shader_gemv[matmul->format.index],
                   slots * threads,
                   {[ROUTED_CONSTANT] = matmul->ids != NULL,
                    [GEMV_TEAM_CONSTANT] = team,
                    [GEMV_ROWS_CONSTANT] = rows,
                    [GEMV_TOKENS_CONSTANT] = block_tokens,
                    [GEMV_FLOAT_INPUT_CONSTANT] = floats,
                    [GEMV_PASSES_CONSTANT] = passes,
                    [GEMV_SLOTS_CONSTANT] = slots,
                    [WIDE_ROWS_CONSTANT] = weights_rows_are_wide(matmul->weights)}},
        .input_type = floats ? INPUT_F32 : INPUT_INT8,
        .block_rows = threads / team * rows * passes,
        .block_tokens = block_tokens,
        .split_k = 1};
    epilogue_specialise(&matmul->epilogue, &config.kernel);
    return config;
}

// An upper bound, for one token and a prologue that keeps `vec4s` in the workgroup.
static uint64_t shared_bytes(const struct builder *builder, const struct matmul *matmul,
                             const struct matmul_config *config, uint64_t vec4s) {
    const bool floats = config->input_type == INPUT_F32;
    const uint64_t team_lanes =
        min_u64(choose_team(builder, matmul), builder_caps(builder)->limits.subgroup_size);
    const uint64_t sums =
        config->kernel.threads / team_lanes * GEMV_MAX_ROWS * GEMV_SUM_COPIES(MAX_PROLOGUE_PASSES);
    const uint64_t scalars = summed_slots(matmul) + 16;
    return 16 * GEMV_INPUT_CHUNKS(floats, vec4s) + 8 * GEMV_INPUT_SCALES(floats, vec4s) +
           4 * (PROLOGUE_SHARED_FLOATS(matmul->prologue.norms, vec4s) + sums + scalars);
}

// Lets each workgroup run the prologue for its own column, if that fits and pays.
static bool fuse_prologue(const struct builder *builder, const struct matmul *matmul,
                          struct matmul_config *config) {
    const uint64_t elements = (uint64_t)matmul->input->ne[0] * summed_slots(matmul);
    const uint64_t workgroups =
        divide_up((uint64_t)matmul->weights->ne[1], config->block_rows) * matmul_result_columns(matmul);
    const uint64_t kept = divide_up(elements / 4, config->kernel.threads);
    // A column that all of a token's experts share is converted while the router picks them.
    const bool has_time = matmul->ids && matmul->input->ne[1] == 1;
    // A norm needs the whole workgroup for one column.
    const bool can_run = config->block_tokens == 1 && (summed_slots(matmul) == 1 || !matmul->prologue.norms);
    config->reads_input = true;
    prologue_specialise(&matmul->prologue, kept, &config->kernel);
    if (matmul->prologue.chain.length) {
        config->kernel.shader = &shader_gemv_chained[matmul->format.index];
    }
    return can_run && !has_time && workgroups * elements <= MAX_PROLOGUE_ELEMENTS &&
           value_elements(matmul->result) * elements <= MAX_PROLOGUE_WEIGHTS && kept <= MAX_PROLOGUE_VEC4S &&
           shared_bytes(builder, matmul, config, kept * config->kernel.threads) <=
               builder_caps(builder)->limits.shared_bytes;
}

// The experts' first matmuls would wait for the router, unless they pick for themselves.
static struct matmul_config configure_without_prologue(const struct builder *builder,
                                                       const struct matmul *matmul) {
    const uint64_t logits =
        divide_up((uint64_t)matmul->weights->ne[2], builder_caps(builder)->limits.subgroup_size);
    if (!matmul->logits || matmul->input->ne[1] > 1 || logits > MAX_PICKED_LOGITS) {
        return configure(builder, matmul, 128, 1);
    }
    struct matmul_config config = configure(builder, matmul, PICKING_THREADS, 1);
    config.picks_experts = true;
    config.kernel.constants[GEMV_LOGITS_CONSTANT] = (uint32_t)logits;
    return config;
}

struct matmul_config gemv_configure(const struct builder *builder, const struct matmul *matmul) {
    struct matmul_config config = configure_without_prologue(builder, matmul);
    if (!input_even_stride(&matmul->prologue)) {
        return config;
    }
    if (config.input_type == INPUT_F32 && prologue_is_plain(&matmul->prologue)) {
        config.reads_input = true;
        return config;
    }
    for (uint32_t passes = 1; passes <= MAX_PROLOGUE_PASSES; passes *= 2) {
        struct matmul_config fused = configure(
            builder, matmul, matmul->epilogue.slot_weights ? COMBINE_THREADS : PROLOGUE_THREADS, passes);
        if (fuse_prologue(builder, matmul, &fused)) {
            return fused;
        }
    }
    return config;
}

bool matmul_can_combine(const struct builder *builder, const struct matmul *matmul) {
    const uint64_t slots = (uint64_t)matmul->ids->ne[0], tokens = matmul_tokens(matmul);
    return (tokens <= MAX_FIXED_TOKENS ||
            !grouping_can_pay(tokens, slots, (uint64_t)matmul->weights->ne[2])) &&
           (uint64_t)matmul->input->ne[1] == slots &&
           slots * builder_threads(builder, choose_team(builder, matmul)) <=
               builder_caps(builder)->limits.threads;
}

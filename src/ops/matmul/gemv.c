// The configuration of the GEMV kernel.
#include "ops/matmul/gemv.h"

#include "ops/matmul/kernels.h"
#include "shaders.h"

// Teams and workgroups are sized in subgroups, of which a wider one counts as this many lanes.
#define MAX_COUNTED_LANES 32
// A team grows until the matmul has about this many subgroups for each row that a team takes: enough loads in
// flight to hide memory's latency.
#define WANTED_SUBGROUPS 4096
#define MAX_WORKGROUP_SUBGROUPS 32
#define PLAIN_THREADS 128
// Workgroups that run the prologue all compute the same column. Up to this many elements in all, that takes
// less time than the barrier after a dispatch that converts it once.
#define MAX_PROLOGUE_ELEMENTS 4500000
// With more weights than this a barrier is nothing beside the time to read them, which the prologue slows.
#define MAX_PROLOGUE_WEIGHTS (1 << 26)
#define PROLOGUE_THREADS 512
#define MAX_PROLOGUE_PASSES 8
#define MAX_TWO_TOKEN_K 2048 // more tokens or longer ones are converted once
#define MAX_PROLOGUE_VEC4S 8 // for each thread
// Up to this many rows get a team each.
#define FEW_ROWS 512
// So does each row of a matmul with up to this many weights, for one token.
#define SMALL_WEIGHTS (1 << 22)
// Every workgroup that picks its expert ranks them all, so few and large ones are best.
#define PICKING_THREADS 512
#define MAX_PICKED_SCORES 16 // for each lane
// Grouped by expert, a workgroup has a longer way to its first load, so it takes more rows.
#define GROUPED_TOKENS 4
#define GROUPED_PASSES 4
#define GROUPED_SHORT_K 1024 // rows up to this long get twice as many
// With the MoE combine a workgroup computes one input for each expert, so it needs more threads.
#define COMBINE_THREADS 1024
// More threads would leave too few registers for four rows, or for a compiler that spills readily.
#define MAX_ROOMY_THREADS 512
// A unit's codes, scales and offsets, and two words on their way there.
#define DECODED_REGISTERS 14
// Four words of floats, and the copies that their check against the row's end leaves.
#define CHUNK_REGISTERS 6

static uint64_t counted_lanes(const struct builder *builder) {
    return min_u64(builder_caps(builder)->limits.subgroup_size, MAX_COUNTED_LANES);
}

// The team depends on the weights alone, since it decides the order of the sums.
static uint32_t choose_team(const struct builder *builder, const struct matmul *matmul) {
    const struct value *weights = matmul->weights;
    const uint64_t pieces = matmul->format.is_float
                                ? divide_up(ggml_row_size(weights->type, weights->ne[0]), 16)
                                : (uint64_t)weights->ne[0] / 32;
    const uint64_t rows =
        (uint64_t)weights->ne[1] * (uint64_t)(matmul->ids ? matmul->ids->ne[0] : weights->ne[2]);
    const uint64_t lanes = counted_lanes(builder), threads = WANTED_SUBGROUPS * lanes;
    const uint64_t wanted = max_u64(power_of_two_at_least(divide_up(2 * threads, rows)), lanes);
    // Once the device is full, two pieces for each thread beat a sum across subgroups.
    const bool shares_out = pieces > lanes && rows * pieces >= 2 * threads;
    const uint64_t useful = max_u64(power_of_two_at_least(pieces) / (shares_out ? 2 : 1), 4);
    const uint64_t widest = lanes * (matmul->format.is_float ? 8 : rows <= FEW_ROWS ? 4 : 2);
    return (uint32_t)min_u64(min_u64(wanted, useful), builder_threads(builder, widest));
}

static uint32_t summed_slots(const struct matmul *matmul) {
    return matmul->ids && matmul->epilogue.slot_weights ? (uint32_t)matmul->ids->ne[0] : 1;
}

// An odd batch takes the pipeline of the next size, which halves those that a model has to compile.
static uint32_t count_block_tokens(const struct matmul *matmul, const struct gemv_shape *shape) {
    const uint64_t tokens = shape->is_grouped ? GROUPED_TOKENS : matmul->ids ? 1 : matmul_tokens(matmul);
    return (uint32_t)min_u64(tokens == 1 ? 1 : round_up(tokens, 2), MAX_FIXED_TOKENS);
}

// Two rows share the loads of a column. One is better where a thread's part of a row is a single piece of a
// small matrix, which is all latency, and where the rows are so many that only the bandwidth counts.
// Several tokens are bound by those loads, so four rows share them once that leaves enough teams.
static uint32_t choose_rows(const struct builder *builder, const struct matmul *matmul,
                            const struct gemv_shape *shape) {
    const uint32_t tokens = count_block_tokens(matmul, shape);
    if (shape->is_grouped) {
        return 4;
    }
    const struct value *weights = matmul->weights;
    const uint64_t rows =
        (uint64_t)weights->ne[1] * (uint64_t)(matmul->ids ? matmul->ids->ne[0] : weights->ne[2]);
    const uint64_t row_threads = rows * choose_team(builder, matmul),
                   threads = WANTED_SUBGROUPS * counted_lanes(builder);
    const bool is_small = rows * (uint64_t)weights->ne[0] <= SMALL_WEIGHTS;
    if (tokens == 1) {
        return rows <= FEW_ROWS || is_small || row_threads > 8 * threads ? 1 : 2;
    }
    const uint64_t blocks = divide_up(matmul_tokens(matmul), tokens);
    return rows * blocks <= FEW_ROWS                                                       ? 1
           : tokens > 2 && rows * blocks * (uint64_t)weights->ne[0] > 4ULL * SMALL_WEIGHTS ? 4
                                                                                           : 2;
}

static uint32_t workgroup_threads(const struct builder *builder, const struct gemv_shape *shape,
                                  uint32_t wanted) {
    const bool needs_room = shape->rows > 2 || builder_caps(builder)->quirks & QUIRK_SPILLS_READILY;
    const uint64_t threads = min_u64(wanted, MAX_WORKGROUP_SUBGROUPS * counted_lanes(builder));
    return (uint32_t)min_u64(threads, needs_room ? MAX_ROOMY_THREADS : threads) / (shape->is_small ? 2 : 1);
}

// The threads of a workgroup for each slot that it sums, which are a power of two.
static uint32_t slot_threads(const struct builder *builder, uint32_t team, uint32_t slots, uint32_t wanted) {
    const uint32_t share = builder_threads(builder, wanted) / slots;
    return builder_threads(builder, max_u64(team, power_of_two_at_least(share + 1) / 2));
}

static bool needs_divisions(const struct matmul *matmul) {
    const int64_t inputs = matmul->input->ne[1];
    return matmul->ids ? inputs != 1 && inputs != matmul->ids->ne[0]
                       : (uint64_t)value_rows(matmul->input) > matmul_tokens(matmul);
}

static struct matmul_config configure(const struct builder *builder, const struct matmul *matmul,
                                      const struct gemv_shape *shape, uint32_t wanted_threads,
                                      uint32_t passes) {
    const uint32_t block_tokens = count_block_tokens(matmul, shape), team = choose_team(builder, matmul);
    const uint32_t rows = shape->rows, slots = summed_slots(matmul);
    const struct gate *gate = &matmul->epilogue.gate;
    const uint32_t threads =
        slot_threads(builder, team, slots, workgroup_threads(builder, shape, wanted_threads));
    const bool floats = matmul->format.is_float || matmul->least_precision != INPUT_INT8;
    struct matmul_config config = {
        .kernel = {&shader_gemv[matmul->format.index],
                   slots * threads,
                   {[ROUTED_CONSTANT] = matmul->ids != NULL,
                    [GEMV_GLU_CONSTANT] = gate->weights ? gate->glu.variant : NO_GLU,
                    [GEMV_GROUPED_CONSTANT] = shape->is_grouped,
                    [GEMV_TEAM_CONSTANT] = team,
                    [GEMV_ROWS_CONSTANT] = rows,
                    [GEMV_TOKENS_CONSTANT] = block_tokens,
                    [GEMV_FLOAT_INPUT_CONSTANT] = floats,
                    [GEMV_PASSES_CONSTANT] = passes,
                    [GEMV_SLOTS_CONSTANT] = slots,
                    [GEMV_DIVIDES_CONSTANT] = needs_divisions(matmul),
                    [WIDE_ROWS_CONSTANT] = weights_rows_are_wide(matmul->weights)}},
        .input_type = floats ? INPUT_F32 : INPUT_INT8,
        .is_grouped = shape->is_grouped,
        .block_rows = threads / team * rows / matmul_sides(matmul) * passes,
        .block_tokens = block_tokens,
        .split_k = 1};
    epilogue_specialise(&matmul->epilogue, &config.kernel);
    return config;
}

// A workgroup that passes a barrier anyway is large enough to be worth its own copy.
static void share_codebook(const struct matmul *matmul, struct matmul_config *config) {
    config->kernel.constants[CODEBOOK_WORDS_CONSTANT] = matmul->format.codebook_bytes / 4;
}

// An upper bound, for a prologue that keeps `runs` in the workgroup.
static uint64_t shared_bytes(const struct builder *builder, const struct matmul *matmul,
                             const struct matmul_config *config, uint64_t runs) {
    const uint32_t *constants = config->kernel.constants;
    const uint64_t team_lanes =
        min_u64(constants[GEMV_TEAM_CONSTANT], builder_caps(builder)->limits.subgroup_size);
    const uint64_t sums = config->kernel.threads / team_lanes * constants[GEMV_ROWS_CONSTANT] *
                          power_of_two_at_least(config->block_tokens) *
                          GEMV_SUM_COPIES(constants[GEMV_PASSES_CONSTANT]);
    const uint64_t run_bytes = (config->input_type == INPUT_F32 ? 64 : 24) + 4 * matmul->prologue.norms;
    return runs * run_bytes + 4 * (sums + summed_slots(matmul) + 64) + matmul->format.codebook_bytes;
}

// Lets each workgroup run the prologue for its own columns, if that fits and pays.
static bool fuse_prologue(const struct builder *builder, const struct matmul *matmul,
                          struct matmul_config *config) {
    const struct gpu_limits *limits = &builder_caps(builder)->limits;
    const uint64_t k = (uint64_t)matmul->input->ne[0],
                   columns = (uint64_t)summed_slots(matmul) * config->block_tokens;
    const uint64_t workgroups = divide_up((uint64_t)matmul->weights->ne[1], config->block_rows) *
                                divide_up(matmul_result_columns(matmul), config->block_tokens);
    const uint64_t runs = columns * GEMV_COLUMN_RUNS(k, columns, limits->subgroup_size / 4);
    const uint64_t kept = divide_up(4 * runs, config->kernel.threads);
    // A workgroup with several columns or norms passes more barriers, while few others are there to fill the
    // gaps.
    const uint64_t elements = workgroups * columns * k *
                              (summed_slots(matmul) > 1 || matmul->prologue.norms > 1 ? 4
                               : columns > 1                                          ? 2
                                                                                      : 1);
    // A column that all of a token's experts share is converted while the router picks them.
    const bool has_time = matmul->ids && matmul->input->ne[1] == 1;
    config->reads_input = true;
    config->kernel.constants[GEMV_K_CONSTANT] = (uint32_t)k;
    prologue_specialise(&matmul->prologue, kept, &config->kernel);
    share_codebook(matmul, config);
    return !has_time && (config->block_tokens == 1 || (config->block_tokens == 2 && k <= MAX_TWO_TOKEN_K)) &&
           elements <= MAX_PROLOGUE_ELEMENTS &&
           (uint64_t)matmul->weights->ne[1] * k <= MAX_PROLOGUE_WEIGHTS && kept <= MAX_PROLOGUE_VEC4S &&
           shared_bytes(builder, matmul, config, runs) <= limits->shared_bytes;
}

// The experts' first matmuls would wait for the router, unless they pick for themselves.
static struct matmul_config configure_without_prologue(const struct builder *builder,
                                                       const struct matmul *matmul,
                                                       const struct gemv_shape *shape) {
    if (shape->is_grouped) {
        const uint32_t passes = GROUPED_PASSES * (matmul->weights->ne[0] <= GROUPED_SHORT_K ? 2 : 1);
        struct matmul_config config = configure(builder, matmul, shape, PLAIN_THREADS, passes);
        share_codebook(matmul, &config);
        return config;
    }
    const uint64_t scores =
        divide_up((uint64_t)matmul->weights->ne[2], builder_caps(builder)->limits.subgroup_size);
    if (!matmul->scores || matmul->input->ne[1] > 1 || scores > MAX_PICKED_SCORES) {
        return configure(builder, matmul, shape, PLAIN_THREADS, 1);
    }
    struct matmul_config config = configure(builder, matmul, shape, PICKING_THREADS, 1);
    config.picks_experts = true;
    config.kernel.constants[GEMV_SCORES_CONSTANT] = (uint32_t)scores;
    config.kernel.constants[GEMV_BIASED_CONSTANT] = matmul->biases != NULL;
    share_codebook(matmul, &config);
    return config;
}

static struct matmul_config configure_shape(const struct builder *builder, const struct matmul *matmul,
                                            const struct gemv_shape *shape) {
    struct matmul_config config = configure_without_prologue(builder, matmul, shape);
    if (!input_even_stride(&matmul->prologue)) {
        return config;
    }
    if (config.input_type == INPUT_F32 && prologue_is_plain(&matmul->prologue)) {
        config.reads_input = true;
        return config;
    }
    // Passes are slow, and beside the experts of many tokens a barrier is nothing.
    const bool has_one_pass =
        matmul->epilogue.slot_weights || (matmul->ids && !matmul_has_few_tokens(matmul));
    const uint32_t most_passes = shape->is_unfused || shape->is_grouped ? 0
                                 : has_one_pass                         ? 1
                                                                        : MAX_PROLOGUE_PASSES;
    for (uint32_t passes = 1; passes <= most_passes; passes *= 2) {
        struct matmul_config fused =
            configure(builder, matmul, shape,
                      matmul->epilogue.slot_weights ? COMBINE_THREADS : PROLOGUE_THREADS, passes);
        if (fuse_prologue(builder, matmul, &fused)) {
            return fused;
        }
    }
    return config;
}

// A thread keeps the epilogue's operands throughout, and for each row its address, its piece and its sums.
// With the prologue, the next piece is loaded while the last is still in use, and each further token
// costs about 14 registers.
static bool fits_registers(const struct builder *builder, const struct matmul *matmul,
                           const struct matmul_config *config) {
    const uint32_t *constants = config->kernel.constants;
    const uint64_t rows = constants[GEMV_ROWS_CONSTANT], tokens = config->block_tokens,
                   kept = constants[PROLOGUE_KEPT_CONSTANT], slots = summed_slots(matmul);
    const uint64_t piece =
        matmul->format.is_float ? CHUNK_REGISTERS : weights_unit_registers(&matmul->format);
    const uint64_t lanes =
        min_u64(constants[GEMV_TEAM_CONSTANT], builder_caps(builder)->limits.subgroup_size);
    const struct chain *chain = &matmul->epilogue.chain;
    const uint64_t operands = slots > 1 ? slots * chain_head(chain) + chain->length + 4
                                        : chain->length * divide_up(rows * tokens, lanes);
    const uint64_t estimate =
        kept ? max_u64(20 + rows * 3 * (piece + 1), 24 + rows * (piece + 2) + 8 * kept) + 14 * (tokens - 1)
             : 26 + rows * (max_u64(piece, DECODED_REGISTERS) + 5 + tokens) + 2 * tokens;
    return registers_suffice(builder_caps(builder), &config->kernel, estimate + operands);
}

// Short of registers, the default gives up rows, and at last the prologue.
const char *gemv_configure(const struct builder *builder, const void *problem, const void *parameters,
                           void *configured) {
    const struct matmul *matmul = problem;
    const struct gemv_shape *named = parameters;
    struct matmul_config *config = configured;
    struct gemv_shape shape = *named;
    const uint32_t sides = matmul_sides(matmul);
    if (named->is_grouped && (!matmul->ids || matmul_has_few_tokens(matmul))) {
        return "it is for experts that several tokens share";
    }
    shape.rows = (uint32_t)max_u64(named->rows ? named->rows : choose_rows(builder, matmul, named), sides);
    *config = configure_shape(builder, matmul, &shape);
    while (!fits_registers(builder, matmul, config) && (shape.rows > sides || !shape.is_unfused)) {
        if (named->rows) {
            return "it takes too many registers";
        }
        shape.is_unfused |= shape.rows == sides;
        shape.rows = (uint32_t)max_u64(shape.rows / 2, sides);
        *config = configure_shape(builder, matmul, &shape);
    }
    return NULL;
}

bool matmul_has_few_tokens(const struct matmul *matmul) {
    const uint64_t tokens = matmul_tokens(matmul);
    return tokens <= MAX_FIXED_TOKENS ||
           (matmul->ids &&
            !grouping_can_pay(tokens, (uint64_t)matmul->ids->ne[0], (uint64_t)matmul->weights->ne[2]));
}

bool matmul_can_combine(const struct builder *builder, const struct matmul *matmul) {
    const uint64_t slots = (uint64_t)matmul->ids->ne[0];
    return matmul_has_few_tokens(matmul) && (uint64_t)matmul->input->ne[1] == slots &&
           slots * builder_threads(builder, choose_team(builder, matmul)) <=
               builder_caps(builder)->limits.threads;
}

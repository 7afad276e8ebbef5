// The shape of the matrix-vector kernel.
#include "ops/matmul/kernels.h"
#include "shaders.h"

// A team grows until the product has about this many threads: enough loads in flight to hide memory's
// latency.
#define WANTED_THREADS 131072
// Workgroups that prologue themselves all compute the same column. Up to this many elements in all, that
// takes less than the barrier before a prepared one.
#define MAX_PROLOGUE_ELEMENTS 2200000
// Beyond this a barrier is nothing beside the time to read the weights, which feeding slows.
#define MAX_PROLOGUE_WEIGHTS (1 << 26)
#define PROLOGUE_THREADS 512
#define MAX_PROLOGUE_PASSES 4
#define FEW_ROWS 512         // get a team each
#define MAX_PROLOGUE_QUADS 8 // for each thread
// Every workgroup that picks its expert ranks them all, so few and large ones are best.
#define PICKING_THREADS 512
#define MAX_PICKED_LOGITS 16 // for each lane
// One that sums a token's slots feeds itself a column for each.
#define COMBINE_THREADS 1024
// More would leave too few registers for each.
#define MAX_THREADS_FOR_FOUR_ROWS 512

// Depends on the weights alone, since it decides the order of the sums.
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
    return matmul->ids && matmul->slots.weights ? (uint32_t)matmul->ids->ne[0] : 1;
}

// Columns share the work of decoding a row. A lone one is done sooner by more threads with shorter programs,
// until they are so many that only the bandwidth counts.
static uint32_t choose_rows(const struct matmul *matmul, uint32_t team, uint32_t block_tokens) {
    if (!matmul->ids && matmul->weights->ne[1] * matmul->weights->ne[2] <= FEW_ROWS) {
        return 1;
    }
    const uint64_t row_threads = (uint64_t)value_elements(matmul->result) * summed_slots(matmul) * team;
    return block_tokens == 1 && row_threads <= 8 * (uint64_t)WANTED_THREADS ? 2 : 4;
}

// A power of two. The workgroup has this many for each slot that it sums.
static uint32_t slot_threads(const struct builder *builder, uint32_t team, uint32_t slots, uint32_t wanted) {
    const uint32_t share = builder_threads(builder, wanted) / slots;
    return builder_threads(builder, max_u64(team, power_of_two_at_least(share + 1) / 2));
}

static struct matmul_config shape_config(const struct builder *builder, const struct matmul *matmul,
                                         uint32_t wanted_threads, uint32_t passes) {
    const uint64_t tokens = matmul->ids ? 1 : matmul_tokens(matmul);
    const uint32_t block_tokens = (uint32_t)divide_up(tokens, divide_up(tokens, MAX_FIXED_TOKENS));
    const uint32_t team = choose_team(builder, matmul);
    const uint32_t rows = choose_rows(matmul, team, block_tokens);
    const uint32_t most_threads = rows > 2 ? MAX_THREADS_FOR_FOUR_ROWS : wanted_threads;
    const uint32_t slots = summed_slots(matmul),
                   threads = slot_threads(builder, team, slots, min_u64(wanted_threads, most_threads));
    const bool floats = matmul->format.is_float || matmul->least_precision != INPUT_INT8;
    return (struct matmul_config){.kernel = {&shader_gemv[matmul->format.index],
                                             slots * threads,
                                             {[ROUTED_CONSTANT] = matmul->ids != NULL,
                                              team,
                                              rows,
                                              block_tokens,
                                              floats,
                                              [GEMV_PASSES_CONSTANT] = passes,
                                              [GEMV_SLOTS_CONSTANT] = slots,
                                              [WIDE_ROWS_CONSTANT] = weights_rows_are_wide(matmul->weights)}},
                                  .input_type = floats ? INPUT_F32 : INPUT_INT8,
                                  .block_rows = threads / team * rows * passes,
                                  .block_tokens = block_tokens,
                                  .split_k = 1};
}

// Lets each workgroup compute its own column, if that fits and pays.
static bool fuse_prologue(const struct builder *builder, const struct matmul *matmul,
                          struct matmul_config *config) {
    const uint64_t elements = (uint64_t)matmul->input->ne[0] * summed_slots(matmul);
    const uint64_t workgroups =
        divide_up((uint64_t)matmul->result->ne[0], config->block_rows) * (uint64_t)value_rows(matmul->result);
    const uint64_t kept = divide_up(elements / 4, config->kernel.threads);
    const uint64_t quad_bytes = (config->input_type == INPUT_F32 ? 16 : 6) + 1;
    const uint64_t sum_bytes =
        32ULL * config->kernel.threads /
        min_u64(choose_team(builder, matmul), builder_caps(builder)->limits.subgroup_size);
    // A column for all of a token's experts is prepared while the router picks them.
    const bool has_time = matmul->ids && matmul->input->ne[1] == 1;
    config->reads_input = true;
    prologue_specialise(&matmul->prologue, kept, &config->kernel);
    return config->block_tokens == 1 && !has_time && workgroups * elements <= MAX_PROLOGUE_ELEMENTS &&
           value_elements(matmul->result) * elements <= MAX_PROLOGUE_WEIGHTS && kept <= MAX_PROLOGUE_QUADS &&
           kept * config->kernel.threads * quad_bytes + sum_bytes + 4ULL * summed_slots(matmul) + 64 <=
               builder_caps(builder)->limits.shared_bytes;
}

// The experts' first products would wait for the router, unless they pick for themselves.
static struct matmul_config first_config(const struct builder *builder, const struct matmul *matmul) {
    const uint64_t logits =
        divide_up((uint64_t)matmul->weights->ne[2], builder_caps(builder)->limits.subgroup_size);
    if (!matmul->logits || matmul->input->ne[1] > 1 || logits > MAX_PICKED_LOGITS) {
        return shape_config(builder, matmul, 128, 1);
    }
    struct matmul_config config = shape_config(builder, matmul, PICKING_THREADS, 1);
    config.picks_experts = true;
    config.kernel.constants[GEMV_PICK_CONSTANT] = (uint32_t)logits;
    return config;
}

struct matmul_config gemv_configure(const struct builder *builder, const struct matmul *matmul) {
    struct matmul_config config = first_config(builder, matmul);
    if (!input_even_stride(&matmul->prologue)) {
        return config;
    }
    if (config.input_type == INPUT_F32 && prologue_is_plain(&matmul->prologue)) {
        config.reads_input = true;
        return config;
    }
    for (uint32_t passes = 1; passes <= MAX_PROLOGUE_PASSES; passes *= 2) {
        struct matmul_config feeding =
            shape_config(builder, matmul, matmul->slots.weights ? COMBINE_THREADS : PROLOGUE_THREADS, passes);
        if (fuse_prologue(builder, matmul, &feeding)) {
            return feeding;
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

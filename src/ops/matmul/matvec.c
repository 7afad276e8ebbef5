// The shape of the matrix-vector kernel.
#include "ops/matmul/problem.h"
#include "shaders.h"

// A team grows until the product has about this many threads: enough loads in flight to hide memory's
// latency.
#define WANTED_THREADS 131072
// Workgroups that feed themselves all compute the same column. Up to this many elements in all, that takes
// less than the barrier before a prepared one.
#define MAX_FED_ELEMENTS 2200000
// Beyond this a barrier is nothing beside the time to read the weights, which feeding slows.
#define MAX_FED_WEIGHTS (1 << 26)
#define FEEDING_THREADS 512
#define MAX_FED_PASSES 4
#define FEW_ROWS 512    // get a team each
#define MAX_FED_QUADS 8 // for each thread
// Every workgroup that picks its expert ranks them all, so few and large ones are best.
#define PICKING_THREADS 512
#define MAX_PICKED_LOGITS 16 // for each lane
// One that sums a token's slots feeds itself a column for each.
#define SUMMING_THREADS 1024
// More would leave too few registers for each.
#define MAX_THREADS_FOR_FOUR_ROWS 512

// Depends on the weights alone, since it decides the order of the sums.
static uint32_t choose_team(const struct builder *builder, const struct problem *problem) {
    const struct value *weights = problem->weights;
    const uint64_t pieces = problem->format.is_float
                                ? divide_up(ggml_row_size(weights->type, weights->ne[0]), 16)
                                : (uint64_t)weights->ne[0] / 32;
    const uint64_t rows =
        (uint64_t)weights->ne[1] * (uint64_t)(problem->ids ? problem->ids->ne[0] : weights->ne[2]);
    const uint64_t wanted = max_u64(power_of_two_at_least(divide_up(4 * (uint64_t)WANTED_THREADS, rows)), 32);
    // Once the device is full, two pieces for each thread beat a sum across subgroups.
    const bool shares_out = pieces > 32 && rows * pieces >= 2ULL * WANTED_THREADS;
    const uint64_t useful = max_u64(power_of_two_at_least(pieces) / (shares_out ? 2 : 1), 4);
    const uint64_t widest = problem->format.is_float ? 256 : rows <= FEW_ROWS ? 128 : 64;
    return (uint32_t)min_u64(min_u64(wanted, useful), builder_threads(builder, widest));
}

static uint32_t summed_slots(const struct problem *problem) {
    return problem->ids && problem->slots.weights ? (uint32_t)problem->ids->ne[0] : 1;
}

// Columns share the work of decoding a row. A lone one is done sooner by more threads with shorter programs,
// until they are so many that only the bandwidth counts.
static uint32_t choose_rows(const struct problem *problem, uint32_t team, uint32_t block_tokens) {
    if (!problem->ids && problem->weights->ne[1] * problem->weights->ne[2] <= FEW_ROWS) {
        return 1;
    }
    const uint64_t row_threads = (uint64_t)value_elements(problem->result) * summed_slots(problem) * team;
    return block_tokens == 1 && row_threads <= 8 * (uint64_t)WANTED_THREADS ? 2 : 4;
}

// A power of two. The workgroup has this many for each slot that it sums.
static uint32_t slot_threads(const struct builder *builder, uint32_t team, uint32_t slots, uint32_t wanted) {
    const uint32_t share = builder_threads(builder, wanted) / slots;
    return builder_threads(builder, max_u64(team, power_of_two_at_least(share + 1) / 2));
}

static struct method shape_method(const struct builder *builder, const struct problem *problem,
                                  uint32_t wanted_threads, uint32_t passes) {
    const uint64_t tokens = problem->ids ? 1 : problem_tokens(problem);
    const uint32_t block_tokens = (uint32_t)divide_up(tokens, divide_up(tokens, MAX_FIXED_TOKENS));
    const uint32_t team = choose_team(builder, problem);
    const uint32_t rows = choose_rows(problem, team, block_tokens);
    const uint32_t most_threads = rows > 2 ? MAX_THREADS_FOR_FOUR_ROWS : wanted_threads;
    const uint32_t slots = summed_slots(problem),
                   threads = slot_threads(builder, team, slots, min_u64(wanted_threads, most_threads));
    const bool floats = problem->format.is_float || problem->narrowing != NARROW_TO_BYTES;
    return (struct method){.kernel = {&shader_matvec[problem->format.index],
                                      slots * threads,
                                      {[ROUTED_CONSTANT] = problem->ids != NULL,
                                       team,
                                       rows,
                                       block_tokens,
                                       floats,
                                       [MATVEC_PASSES_CONSTANT] = passes,
                                       [MATVEC_SLOTS_CONSTANT] = slots,
                                       [WIDE_ROWS_CONSTANT] = weights_rows_are_wide(problem->weights)}},
                           .form = floats ? COLUMNS_OF_FLOATS : COLUMNS_OF_BYTES,
                           .block_rows = threads / team * rows * passes,
                           .block_tokens = block_tokens,
                           .splits = 1};
}

// Lets each workgroup compute its own column, if that fits and pays.
static bool feed_itself(const struct builder *builder, const struct problem *problem, struct method *method) {
    const uint64_t elements = (uint64_t)problem->input->ne[0] * summed_slots(problem);
    const uint64_t workgroups = divide_up((uint64_t)problem->result->ne[0], method->block_rows) *
                                (uint64_t)value_rows(problem->result);
    const uint64_t kept = divide_up(elements / 4, method->kernel.threads);
    const uint64_t quad_bytes = (method->form == COLUMNS_OF_FLOATS ? 16 : 6) + 1;
    const uint64_t sum_bytes =
        32ULL * method->kernel.threads /
        min_u64(choose_team(builder, problem), builder_caps(builder)->limits.subgroup_size);
    // A column for all of a token's experts is prepared while the router picks them.
    const bool has_time = problem->ids && problem->input->ne[1] == 1;
    method->reads_feed = true;
    feed_specialise(&problem->feed, kept, &method->kernel);
    return method->block_tokens == 1 && !has_time && workgroups * elements <= MAX_FED_ELEMENTS &&
           value_elements(problem->result) * elements <= MAX_FED_WEIGHTS && kept <= MAX_FED_QUADS &&
           !feed_reads(&problem->feed, value_range(problem->result)) &&
           kept * method->kernel.threads * quad_bytes + sum_bytes + 4ULL * summed_slots(problem) + 64 <=
               builder_caps(builder)->limits.shared_bytes;
}

// The experts' first products would wait for the router, unless they pick for themselves.
static struct method first_method(const struct builder *builder, const struct problem *problem) {
    const uint64_t logits =
        divide_up((uint64_t)problem->weights->ne[2], builder_caps(builder)->limits.subgroup_size);
    if (!problem->logits || problem->input->ne[1] > 1 || logits > MAX_PICKED_LOGITS ||
        ranges_overlap(value_range(problem->logits), value_range(problem->result))) {
        return shape_method(builder, problem, 128, 1);
    }
    struct method method = shape_method(builder, problem, PICKING_THREADS, 1);
    method.picks_experts = true;
    method.kernel.constants[MATVEC_PICK_CONSTANT] = (uint32_t)logits;
    return method;
}

struct method method_matvec(const struct builder *builder, const struct problem *problem) {
    struct method method = first_method(builder, problem);
    if (!columns_even_stride(&problem->feed)) {
        return method;
    }
    if (method.form == COLUMNS_OF_FLOATS && feed_is_plain(&problem->feed)) {
        method.reads_feed = true;
        return method;
    }
    for (uint32_t passes = 1; passes <= MAX_FED_PASSES; passes *= 2) {
        struct method feeding = shape_method(
            builder, problem, problem->slots.weights ? SUMMING_THREADS : FEEDING_THREADS, passes);
        if (feed_itself(builder, problem, &feeding)) {
            return feeding;
        }
    }
    return method;
}

bool matvec_can_sum_slots(const struct builder *builder, const struct problem *problem) {
    const uint64_t slots = (uint64_t)problem->ids->ne[0], tokens = problem_tokens(problem);
    return (tokens <= MAX_FIXED_TOKENS ||
            !grouping_can_pay(tokens, slots, (uint64_t)problem->weights->ne[2])) &&
           (uint64_t)problem->input->ne[1] == slots &&
           slots * builder_threads(builder, choose_team(builder, problem)) <=
               builder_caps(builder)->limits.threads;
}

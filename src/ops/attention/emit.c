// Emits an attention problem's dispatches, in parts small enough for their scratch.
#include "ops/attention/problem.h"
#include "shaders.h"

#define PARTIALS_BYTES (72 * MIB)
#define MOST_SHARERS_LOG2 4

struct job {
    struct planner *planner;
    const struct attention_problem *problem;
    struct attention_shape shape;
    struct range partials;
};

// Some tokens of one batch, or all the tokens of all batches.
struct part {
    uint32_t first_batch, batches, first_token, tokens;
};

static attention_operand operand_of(const struct ggml_tensor *tensor, uint32_t first_row, uint32_t first_batch) {
    if (!tensor) {
        return (attention_operand){0};
    }
    return (attention_operand){
        tensor_address(tensor) + first_row * tensor->nb[1] + first_batch % tensor->ne[3] * tensor->nb[3],
        tensor->nb[1], tensor->nb[2], tensor->ne[3] > 1 ? tensor->nb[3] : 0};
}

static uint64_t count_rows(const struct attention_problem *problem, struct part part) {
    return (uint64_t)part.batches * part.tokens * problem->heads;
}

static struct range result_range(const struct attention_problem *problem, struct part part) {
    const struct ggml_tensor *result = problem->result;
    return (struct range){tensor_address(result) + part.first_batch * result->nb[3] + part.first_token * result->nb[2],
                          count_rows(problem, part) * result->ne[0] * sizeof(float)};
}

static struct range target_range(const struct job *job, struct part part) {
    return job->shape.splits > 1 ? job->partials : result_range(job->problem, part);
}

static attention_arguments arguments_of(const struct job *job, struct part part) {
    const struct attention_problem *problem = job->problem;
    const struct ggml_tensor *keys = problem->keys, *values = problem->values, *mask = problem->mask;
    return (attention_arguments){
        .queries = operand_of(problem->queries, part.first_token, part.first_batch),
        .keys = operand_of(keys, 0, part.first_batch),
        .values = operand_of(values, 0, part.first_batch),
        .mask = operand_of(mask, part.first_token, part.first_batch),
        .target = target_range(job, part).address,
        .sinks = tensor_address(problem->sinks),
        .cache_rows = operand_of(problem->cache_rows, part.first_batch, 0).address,
        .tokens = part.tokens,
        .heads = problem->heads,
        .cells = problem->cells,
        .group = problem->group,
        .key_ratio = (uint32_t)(problem->heads / keys->ne[2]),
        .value_ratio = (uint32_t)(problem->heads / values->ne[2]),
        .mask_heads = mask ? (uint32_t)mask->ne[2] : 1,
        .mask_batches = mask ? (uint32_t)mask->ne[3] : 1,
        .key_width = (uint32_t)keys->ne[0],
        .value_width = (uint32_t)values->ne[0],
        .last_cache_row = (uint32_t)keys->ne[1] - 1,
        .span = job->shape.span,
        .splits = job->shape.splits,
        .scale = problem->soft_cap != 0 ? problem->scale / problem->soft_cap : problem->scale,
        .max_bias = problem->max_bias > 0 ? problem->max_bias : 0,
        .soft_cap = problem->soft_cap};
}

static uint64_t cell_bytes(const struct ggml_tensor *cache) {
    return ggml_row_size(cache->type, cache->ne[0]) * cache->ne[2];
}

static void emit_spans(const struct job *job, struct part part) {
    const struct attention_problem *problem = job->problem;
    const attention_arguments arguments = arguments_of(job, part);
    const uint64_t rows = count_rows(problem, part), widths = arguments.key_width + arguments.value_width;
    const struct dispatch dispatch = {
        .kernel = job->shape.kernel,
        .grid = {(uint32_t)divide_up((uint64_t)part.tokens * problem->group, job->shape.rows),
                 problem->heads / problem->group * part.batches, job->shape.splits},
        WITH_ARGUMENTS(arguments),
        .reads = {tensor_range(problem->queries), tensor_range(problem->keys), tensor_range(problem->values),
                  tensor_range(problem->mask), tensor_range(problem->sinks), tensor_range(problem->cache_rows)},
        .writes = {target_range(job, part)},
        .bytes = (cell_bytes(problem->keys) + cell_bytes(problem->values)) * problem->cells * part.batches +
                 rows * widths * sizeof(float),
        .flops = 2 * rows * widths * problem->cells};
    planner_emit(job->planner, &dispatch);
}

// With few tokens there are few rows, so threads share a row's spans as well as its columns.
static uint32_t sharers_log2(const struct job *job) {
    uint32_t log2 = 0;
    while (job->problem->tokens <= ATTENTION_FEW_TOKENS && log2 < MOST_SHARERS_LOG2 && 4U << log2 < job->shape.splits) {
        log2++;
    }
    return log2;
}

static void emit_combine(const struct job *job, struct part part) {
    const struct attention_problem *problem = job->problem;
    const struct range result = result_range(problem, part);
    const attention_combine_arguments arguments = {.result = result.address,
                                                   .partials = job->partials.address,
                                                   .sinks = tensor_address(problem->sinks),
                                                   .rows = (uint32_t)count_rows(problem, part),
                                                   .heads = problem->heads,
                                                   .value_width = (uint32_t)problem->values->ne[0],
                                                   .splits = job->shape.splits,
                                                   .sharers_log2 = sharers_log2(job)};
    const uint64_t threads = arguments.rows * divide_up(arguments.value_width, 4) << arguments.sharers_log2;
    const struct dispatch dispatch = {.kernel = {&shader_attention_combine, ATTENTION_THREADS},
                                      .grid = {(uint32_t)divide_up(threads, ATTENTION_THREADS)},
                                      WITH_ARGUMENTS(arguments),
                                      .reads = {job->partials, tensor_range(problem->sinks)},
                                      .writes = {result}};
    planner_emit(job->planner, &dispatch);
}

static uint64_t partial_bytes(const struct job *job, struct part part) {
    const uint64_t partials = job->shape.splits > 1 ? count_rows(job->problem, part) * job->shape.splits : 0;
    return partials * PARTIAL_BYTES((uint64_t)job->problem->values->ne[0]);
}

static struct part largest_part(const struct job *job) {
    const struct attention_problem *problem = job->problem;
    const struct part whole = {.batches = problem->batches, .tokens = problem->tokens};
    if (partial_bytes(job, whole) <= PARTIALS_BYTES) {
        return whole;
    }
    const uint64_t most_tokens = max_u64(1, PARTIALS_BYTES / partial_bytes(job, (struct part){.batches = 1, .tokens = 1}));
    return (struct part){.batches = 1,
                         .tokens = (uint32_t)divide_up(problem->tokens, divide_up(problem->tokens, most_tokens))};
}

void attention_emit(struct planner *planner, const struct attention_problem *problem) {
    struct job job = {planner, problem, attention_choose_shape(planner_traits(planner), problem, ATTENTION_MAX_SPAN)};
    const struct part largest = largest_part(&job);
    job.partials = planner_scratch(planner, partial_bytes(&job, largest));
    for (uint32_t batch = 0; batch < problem->batches; batch += largest.batches) {
        for (uint32_t token = 0; token < problem->tokens; token += largest.tokens) {
            const struct part part = {batch, largest.batches, token,
                                      (uint32_t)min_u64(largest.tokens, problem->tokens - token)};
            emit_spans(&job, part);
            if (job.shape.splits > 1) {
                emit_combine(&job, part);
            }
        }
    }
}

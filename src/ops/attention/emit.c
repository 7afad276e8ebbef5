// Emits an attention problem's dispatches, in parts small enough for their scratch.
#include "ops/attention/problem.h"
#include "shaders.h"

#define PART_BYTES (72 * MIB) // of partial results and picks
#define WIDENED_BYTES (22 * MIB)
#define MOST_SHARERS_LOG2 4
#define PICKING_THREADS 1024

struct cache {
    const struct value *tensor;
    struct format format;
    struct range widened;
};

struct job {
    struct builder *builder;
    const struct attention_problem *problem;
    struct attention_shape shape;
    struct cache keys, values;
    struct range partials, picks;
    uint64_t most_part_bytes, most_widened_bytes;
};

// Some tokens of one batch, or all the tokens of all batches.
struct part {
    uint32_t first_batch, batches, first_token, tokens;
};

// Whole spans of a part: as many as can be widened at once, which for a cache read in place is all of them.
struct round {
    struct part part;
    uint32_t first_cell, cells;
};

static attention_operand operand_of(const struct value *tensor, uint32_t first_row, uint32_t first_batch) {
    if (!tensor) {
        return (attention_operand){0};
    }
    return (attention_operand){value_address(tensor) + first_row * tensor->nb[1] +
                                   first_batch % tensor->ne[3] * tensor->nb[3],
                               tensor->nb[1], tensor->nb[2], tensor->ne[3] > 1 ? tensor->nb[3] : 0};
}

static uint64_t count_rows(const struct attention_problem *problem, struct part part) {
    return (uint64_t)part.batches * part.tokens * problem->heads;
}

static struct range result_range(const struct attention_problem *problem, struct part part) {
    const struct value *result = problem->result;
    return (struct range){value_address(result) + part.first_batch * result->nb[3] +
                              part.first_token * result->nb[2],
                          count_rows(problem, part) * result->ne[0] * sizeof(float)};
}

static struct range target_range(const struct job *job, struct part part) {
    return job->shape.splits > 1 ? job->partials : result_range(job->problem, part);
}

// The cells that all the spans cover.
static uint32_t room_of(const struct job *job) {
    return job->shape.span * job->shape.splits;
}

static attention_arguments arguments_of(const struct job *job, struct part part) {
    const struct attention_problem *problem = job->problem;
    const struct value *keys = problem->keys, *values = problem->values, *mask = problem->mask;
    return (attention_arguments){
        .queries = operand_of(problem->queries, part.first_token, part.first_batch),
        .keys = operand_of(keys, 0, part.first_batch),
        .values = operand_of(values, 0, part.first_batch),
        .mask = operand_of(mask, part.first_token, part.first_batch),
        .target = target_range(job, part).address,
        .sinks = value_address(problem->sinks),
        .cache_rows = problem->picks ? job->picks.address
                                     : operand_of(problem->cache_rows, part.first_batch, 0).address,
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

static uint64_t cell_bytes(const struct value *cache) {
    return ggml_row_size(cache->type, cache->ne[0]) * cache->ne[2];
}

// For one cell of one batch; 0 for a cache that is read in place.
static uint64_t widened_bytes(const struct value *cache) {
    return attention_reads_in_place(cache) ? 0 : cache->ne[0] * cache->ne[2] * sizeof(ggml_fp16_t);
}

static uint64_t widened_cell_bytes(const struct attention_problem *problem) {
    return widened_bytes(problem->keys) + widened_bytes(problem->values);
}

// Widens the round's cells if need be, and points `operand` at them. Returns the bytes behind `operand`.
static struct range provide_cache(const struct job *job, const struct cache *cache, struct round round,
                                  uint64_t cache_rows, attention_operand *operand) {
    const struct value *tensor = cache->tensor;
    const uint64_t stride = widened_bytes(tensor);
    if (stride == 0) {
        return value_range(tensor);
    }
    const attention_widen_arguments arguments = {
        .cache = *operand,
        .widened = {cache->widened.address, stride, stride / tensor->ne[2], stride * round.cells},
        .cache_rows = cache_rows,
        .codebook = cache->format.codebook,
        .width = (uint32_t)tensor->ne[0],
        .heads = (uint32_t)tensor->ne[2],
        .first_cell = round.first_cell,
        .cells = round.cells,
        .all_cells = job->problem->cells,
        .last_cache_row = (uint32_t)tensor->ne[1] - 1};
    const uint64_t units = (uint64_t)round.cells * arguments.heads * arguments.width / 32;
    const struct dispatch dispatch = {
        .kernel = {&shader_attention_widen[cache->format.index], ATTENTION_THREADS},
        .grid = {(uint32_t)divide_up(units, ATTENTION_THREADS), round.part.batches},
        WITH_ARGUMENTS(arguments),
        .reads = {value_range(tensor), value_range(job->problem->cache_rows)},
        .writes = {cache->widened},
        .bytes = (cell_bytes(tensor) + stride) * round.cells * round.part.batches};
    builder_emit(job->builder, &dispatch);
    *operand = arguments.widened;
    operand->address -= round.first_cell * stride;
    return cache->widened;
}

static void emit_round(const struct job *job, struct round round) {
    const struct attention_problem *problem = job->problem;
    const struct part part = round.part;
    attention_arguments arguments = arguments_of(job, part);
    arguments.first_split = round.first_cell / job->shape.span;
    const struct range keys = provide_cache(job, &job->keys, round, arguments.cache_rows, &arguments.keys);
    const struct range values =
        provide_cache(job, &job->values, round, arguments.cache_rows, &arguments.values);
    const uint64_t rows = count_rows(problem, part), widths = arguments.key_width + arguments.value_width;
    const struct dispatch dispatch = {
        .kernel = job->shape.kernel,
        .grid = {(uint32_t)attention_count_tiles(problem, part.tokens, job->shape.rows),
                 problem->heads / problem->group * part.batches,
                 (uint32_t)divide_up(round.cells, job->shape.span)},
        WITH_ARGUMENTS(arguments),
        .reads = {value_range(problem->queries), keys, values, value_range(problem->mask),
                  value_range(problem->sinks), value_range(problem->cache_rows), job->picks},
        .writes = {target_range(job, part)},
        .bytes = (cell_bytes(problem->keys) + cell_bytes(problem->values)) * round.cells * part.batches +
                 rows * widths * sizeof(float),
        .flops = 2 * rows * widths * round.cells};
    builder_emit(job->builder, &dispatch);
}

static void emit_picks(const struct job *job, struct part part) {
    const struct value *mask = job->problem->mask;
    const attention_picks_arguments arguments = {.mask = operand_of(mask, part.first_token, part.first_batch),
                                                 .picks = job->picks.address,
                                                 .tokens = part.tokens,
                                                 .mask_batches = (uint32_t)mask->ne[3],
                                                 .octets = job->problem->cells / 8,
                                                 .room = room_of(job)};
    const struct dispatch dispatch = {
        .kernel = {&shader_attention_picks, builder_threads(job->builder, PICKING_THREADS)},
        .grid = {part.tokens, part.batches},
        WITH_ARGUMENTS(arguments),
        .reads = {value_range(mask)},
        .writes = {job->picks},
        .bytes = job->problem->cells * sizeof(ggml_fp16_t) * part.tokens * part.batches};
    builder_emit(job->builder, &dispatch);
}

// With few tokens there are few rows, so threads share a row's spans as well as its columns.
static uint32_t sharers_log2(const struct job *job) {
    uint32_t log2 = 0;
    while (job->problem->tokens <= MAX_FIXED_TOKENS && log2 < MOST_SHARERS_LOG2 &&
           4U << log2 < job->shape.splits) {
        log2++;
    }
    return log2;
}

static void emit_combine(const struct job *job, struct part part) {
    const struct attention_problem *problem = job->problem;
    const struct range result = result_range(problem, part);
    const attention_combine_arguments arguments = {.result = result.address,
                                                   .partials = job->partials.address,
                                                   .sinks = value_address(problem->sinks),
                                                   .rows = (uint32_t)count_rows(problem, part),
                                                   .heads = problem->heads,
                                                   .value_width = (uint32_t)problem->values->ne[0],
                                                   .splits = job->shape.splits,
                                                   .sharers_log2 = sharers_log2(job)};
    const uint64_t threads = arguments.rows * divide_up(arguments.value_width, 4) << arguments.sharers_log2;
    const struct dispatch dispatch = {.kernel = {&shader_attention_combine, ATTENTION_THREADS},
                                      .grid = {(uint32_t)divide_up(threads, ATTENTION_THREADS)},
                                      WITH_ARGUMENTS(arguments),
                                      .reads = {job->partials, value_range(problem->sinks)},
                                      .writes = {result}};
    builder_emit(job->builder, &dispatch);
}

static uint64_t partial_bytes(const struct job *job, struct part part) {
    const uint64_t partials = job->shape.splits > 1 ? count_rows(job->problem, part) * job->shape.splits : 0;
    return partials * PARTIAL_BYTES((uint64_t)job->problem->values->ne[0]);
}

static uint64_t picks_bytes(const struct job *job, struct part part) {
    return job->problem->picks ? PICKS_BYTES((uint64_t)room_of(job)) * part.tokens * part.batches : 0;
}

static uint64_t part_bytes(const struct job *job, struct part part) {
    return partial_bytes(job, part) + picks_bytes(job, part);
}

static struct part largest_part(const struct job *job) {
    const struct attention_problem *problem = job->problem;
    const struct part whole = {.batches = problem->batches, .tokens = problem->tokens};
    if (part_bytes(job, whole) <= job->most_part_bytes &&
        widened_cell_bytes(problem) * job->shape.span * problem->batches <= job->most_widened_bytes) {
        return whole;
    }
    const uint64_t token_bytes = max_u64(1, part_bytes(job, (struct part){.batches = 1, .tokens = 1}));
    const uint64_t most_tokens = max_u64(1, job->most_part_bytes / token_bytes);
    return (struct part){.batches = 1,
                         .tokens =
                             (uint32_t)divide_up(problem->tokens, divide_up(problem->tokens, most_tokens))};
}

uint32_t attention_longest_span(const struct builder *builder, const struct attention_problem *problem) {
    const uint64_t blocks =
        builder_scaled(builder, WIDENED_BYTES) / max_u64(1, widened_cell_bytes(problem) * ATTENTION_THREADS);
    return (uint32_t)min_u64(ATTENTION_MAX_SPAN, max_u64(1, blocks) * ATTENTION_THREADS);
}

static uint32_t cells_in_a_round(const struct job *job, struct part part) {
    const uint64_t span_bytes = widened_cell_bytes(job->problem) * job->shape.span * part.batches;
    const uint64_t spans = span_bytes ? max_u64(1, job->most_widened_bytes / span_bytes) : job->shape.splits;
    return (uint32_t)min_u64(job->problem->cells, spans * job->shape.span);
}

static void emit_part(const struct job *job, struct part part) {
    const uint32_t step = cells_in_a_round(job, part),
                   cells = job->problem->picks ? step : job->problem->cells;
    if (job->problem->picks) {
        emit_picks(job, part);
    }
    for (uint32_t cell = 0; cell < cells; cell += step) {
        emit_round(job, (struct round){part, cell, (uint32_t)min_u64(step, cells - cell)});
    }
    if (job->shape.splits > 1) {
        emit_combine(job, part);
    }
}

void attention_emit(struct builder *builder, const void *described, const void *config) {
    const struct attention_problem *problem = described;
    struct job job = {.builder = builder,
                      .problem = problem,
                      .shape = *(const struct attention_shape *)config,
                      .keys = {problem->keys, problem->key_format},
                      .values = {problem->values, problem->value_format},
                      .most_part_bytes = builder_scaled(builder, PART_BYTES),
                      .most_widened_bytes = builder_scaled(builder, WIDENED_BYTES)};
    const struct part largest = largest_part(&job);
    const uint64_t round_cells = (uint64_t)cells_in_a_round(&job, largest) * largest.batches;
    job.partials = builder_temporary(builder, partial_bytes(&job, largest));
    job.picks = builder_temporary(builder, picks_bytes(&job, largest));
    job.keys.widened = builder_temporary(builder, round_cells * widened_bytes(problem->keys));
    job.values.widened = builder_temporary(builder, round_cells * widened_bytes(problem->values));
    for (uint32_t batch = 0; batch < problem->batches; batch += largest.batches) {
        for (uint32_t token = 0; token < problem->tokens; token += largest.tokens) {
            const uint32_t tokens = (uint32_t)min_u64(largest.tokens, problem->tokens - token);
            emit_part(&job, (struct part){batch, largest.batches, token, tokens});
        }
    }
}

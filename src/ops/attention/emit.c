// Emits attention's dispatches, in parts small enough for their scratch.
#include "ops/attention/attention.h"
#include "shaders.h"

#define PART_BYTES (72 * MIB) // of partial results and sparse indices
#define CONVERTED_BYTES (22 * MIB)
#define MOST_SHARERS_LOG2 4
#define SHORT_SHARERS_LOG2 2
#define SPARSE_INDICES_THREADS 1024

struct cache {
    const struct value *value;
    struct format format;
    struct range converted;
};

struct job {
    struct builder *builder;
    const struct attention *attention;
    struct attention_config shape;
    struct cache keys, values;
    struct range partials, sparse_indices, rotation_table, result_table;
    uint64_t most_part_bytes, most_converted_bytes;
};

// Some tokens of one batch, or all the tokens of all batches.
struct part {
    uint32_t first_batch, batches, first_token, tokens;
};

// Whole KV splits of a part: as many as can be converted at once, which for a cache read in place is all of
// them.
struct round {
    struct part part;
    uint32_t first_cell, cells;
};

static attention_operand operand_of(const struct value *value, uint32_t first_row, uint32_t first_batch) {
    if (!value) {
        return (attention_operand){0};
    }
    return (attention_operand){value_address(value) + first_row * value->nb[1] +
                                   first_batch % value->ne[3] * value->nb[3],
                               value->nb[1], value->nb[2], value->ne[3] > 1 ? value->nb[3] : 0};
}

static uint64_t count_rows(const struct attention *attention, struct part part) {
    return (uint64_t)part.batches * part.tokens * attention->heads;
}

static struct range result_range(const struct attention *attention, struct part part) {
    const struct value *result = attention->result;
    return (struct range){value_address(result) + part.first_batch * result->nb[3] +
                              part.first_token * result->nb[2],
                          count_rows(attention, part) * result->ne[0] * sizeof(float)};
}

static struct range result_table_range(const struct job *job, struct part part) {
    const uint64_t token_bytes = 2 * sizeof(float) * job->attention->result_rotation.arguments.pairs;
    const uint64_t first = (uint64_t)part.first_batch * job->attention->tokens + part.first_token;
    return (struct range){job->result_table.address + first * token_bytes,
                          token_bytes * part.batches * part.tokens};
}

static struct range target_range(const struct job *job, struct part part) {
    return job->shape.splits > 1 ? job->partials : result_range(job->attention, part);
}

// The cells that all the KV splits cover.
static uint32_t room_of(const struct job *job) {
    return job->shape.split_cells * job->shape.splits;
}

static attention_arguments arguments_of(const struct job *job, struct part part) {
    const struct attention *attention = job->attention;
    const struct value *keys = attention->keys, *values = attention->values, *mask = attention->mask;
    return (attention_arguments){
        .queries = operand_of(attention->queries, part.first_token, part.first_batch),
        .keys = operand_of(keys, 0, part.first_batch),
        .values = operand_of(values, 0, part.first_batch),
        .mask = operand_of(mask, part.first_token, part.first_batch),
        .cache_rows = attention->sparse_cells
                          ? job->sparse_indices.address
                          : operand_of(attention->cache_rows, part.first_batch, 0).address,
        .tokens = part.tokens,
        .heads = attention->heads,
        .cells = attention->cells,
        .group = attention->group,
        .key_ratio = (uint32_t)(attention->heads / keys->ne[2]),
        .value_ratio = (uint32_t)(attention->heads / values->ne[2]),
        .mask_heads = mask ? (uint32_t)mask->ne[2] : 1,
        .mask_batches = mask ? (uint32_t)mask->ne[3] : 1,
        .key_width = (uint32_t)keys->ne[0],
        .value_width = (uint32_t)values->ne[0],
        .last_cache_row = (uint32_t)keys->ne[1] - 1,
        .split_cells = job->shape.split_cells,
        .splits = job->shape.splits,
        .scale = attention->soft_cap != 0 ? attention->scale / attention->soft_cap : attention->scale,
        .max_bias = attention->max_bias > 0 ? attention->max_bias : 0,
        .soft_cap = attention->soft_cap};
}

static uint64_t cell_bytes(const struct value *cache) {
    return ggml_row_size(cache->type, cache->ne[0]) * cache->ne[2];
}

// For one cell of one batch; 0 for a cache that is read in place.
static uint64_t converted_bytes(const struct value *cache) {
    return attention_reads_in_place(cache) ? 0 : cache->ne[0] * cache->ne[2] * sizeof(ggml_fp16_t);
}

static uint64_t converted_cell_bytes(const struct attention *attention) {
    return converted_bytes(attention->keys) + converted_bytes(attention->values);
}

// Converts the round's cells if need be, and points `operand` at them. Returns the bytes behind `operand`.
static struct range provide_cache(const struct job *job, const struct cache *cache, struct round round,
                                  uint64_t cache_rows, attention_operand *operand) {
    const struct value *value = cache->value;
    const uint64_t stride = converted_bytes(value);
    if (stride == 0) {
        return value_range(value);
    }
    const attention_convert_cache_arguments arguments = {
        .cache = *operand,
        .converted = {bind_range(job->builder, ACCESS_WRITE, cache->converted), stride, stride / value->ne[2],
                      stride * round.cells},
        .cache_rows = cache_rows,
        .codebook = cache->format.codebook,
        .width = (uint32_t)value->ne[0],
        .heads = (uint32_t)value->ne[2],
        .first_cell = round.first_cell,
        .cells = round.cells,
        .all_cells = job->attention->cells,
        .last_cache_row = (uint32_t)value->ne[1] - 1};
    const uint64_t units = (uint64_t)round.cells * arguments.heads * arguments.width / 32;
    bind_value(job->builder, ACCESS_READ, value);
    bind_value(job->builder, ACCESS_READ, job->attention->cache_rows);
    const struct dispatch dispatch = {
        .kernel = {&shader_attention_convert_cache[cache->format.index], ATTENTION_THREADS},
        .grid = {(uint32_t)divide_up(units, ATTENTION_THREADS), round.part.batches},
        WITH_ARGUMENTS(arguments),
        .bytes = (cell_bytes(value) + stride) * round.cells * round.part.batches};
    builder_emit(job->builder, &dispatch);
    *operand = arguments.converted;
    operand->address -= round.first_cell * stride;
    return cache->converted;
}

static void emit_round(const struct job *job, struct round round) {
    const struct attention *attention = job->attention;
    const struct part part = round.part;
    attention_arguments arguments = arguments_of(job, part);
    arguments.first_split = round.first_cell / job->shape.split_cells;
    const struct range keys = provide_cache(job, &job->keys, round, arguments.cache_rows, &arguments.keys);
    const struct range values =
        provide_cache(job, &job->values, round, arguments.cache_rows, &arguments.values);
    // Binding comes after the conversions, which are dispatches of their own.
    struct builder *builder = job->builder;
    arguments.target = bind_range(builder, ACCESS_WRITE, target_range(job, part));
    arguments.sinks = bind_value(builder, ACCESS_READ, attention->sinks);
    bind_value(builder, ACCESS_READ, attention->queries);
    const enum access access = attention->new_rows.keys.cache ? ACCESS_READ_OVERWRITTEN : ACCESS_READ;
    bind_range(builder, access, keys);
    bind_range(builder, access, values);
    bind_value(builder, ACCESS_READ, attention->mask);
    bind_range(builder, ACCESS_READ,
               attention->sparse_cells ? job->sparse_indices : value_range(attention->cache_rows));
    const uint64_t rows = count_rows(attention, part), widths = arguments.key_width + arguments.value_width;
    const struct dispatch dispatch = {
        .kernel = job->shape.kernel,
        .grid = {(uint32_t)attention_count_tiles(attention, part.tokens, job->shape.rows) *
                     job->shape.column_groups,
                 attention->heads / attention->group * part.batches,
                 (uint32_t)divide_up(round.cells, job->shape.split_cells)},
        WITH_ARGUMENTS(arguments),
        .bytes = (cell_bytes(attention->keys) + cell_bytes(attention->values)) * round.cells * part.batches +
                 rows * widths * sizeof(float),
        .flops = 2 * rows * (widths + (job->shape.column_groups - 1ULL) * arguments.key_width) * round.cells};
    if (dispatch.kernel.shader == &shader_attention_short) {
        attention_emit_short(builder, attention, dispatch, part.batches, job->rotation_table,
                             result_table_range(job, part));
    } else {
        builder_emit(builder, &dispatch);
    }
}

static void emit_sparse_indices(const struct job *job, struct part part) {
    const struct value *mask = job->attention->mask;
    bind_value(job->builder, ACCESS_READ, mask);
    const attention_sparse_indices_arguments arguments = {
        .mask = operand_of(mask, part.first_token, part.first_batch),
        .indices = bind_range(job->builder, ACCESS_WRITE, job->sparse_indices),
        .tokens = part.tokens,
        .mask_batches = (uint32_t)mask->ne[3],
        .f16x8s = job->attention->cells / 8,
        .room = room_of(job)};
    const struct dispatch dispatch = {
        .kernel = {&shader_attention_sparse_indices, builder_threads(job->builder, SPARSE_INDICES_THREADS)},
        .grid = {part.tokens, part.batches},
        WITH_ARGUMENTS(arguments),
        .bytes = job->attention->cells * sizeof(ggml_fp16_t) * part.tokens * part.batches};
    builder_emit(job->builder, &dispatch);
}

// With few tokens there are few rows, so threads share a row's KV splits as well as its columns. They decide
// the order of the sums, so for the short kernel their number does not follow the context's length.
static uint32_t sharers_log2(const struct job *job) {
    if (job->shape.kernel.shader == &shader_attention_short) {
        return job->attention->batches <= MAX_FIXED_TOKENS ? SHORT_SHARERS_LOG2 : 0;
    }
    uint32_t log2 = 0;
    while (job->attention->tokens <= MAX_FIXED_TOKENS && log2 < MOST_SHARERS_LOG2 &&
           4U << log2 < job->shape.splits) {
        log2++;
    }
    return log2;
}

static void emit_combine(const struct job *job, struct part part) {
    const struct attention *attention = job->attention;
    const struct range result = result_range(attention, part);
    const attention_combine_arguments arguments = {
        .result = bind_range(job->builder, ACCESS_WRITE, result),
        .partials = bind_range(job->builder, ACCESS_READ, job->partials),
        .sinks = bind_value(job->builder, ACCESS_READ, attention->sinks),
        .result_table = bind_range(job->builder, ACCESS_READ, result_table_range(job, part)),
        .rows = (uint32_t)count_rows(attention, part),
        .heads = attention->heads,
        .value_width = (uint32_t)attention->values->ne[0],
        .splits = job->shape.splits,
        .sharers_log2 = sharers_log2(job)};
    const uint64_t threads = arguments.rows * divide_up(arguments.value_width, 4) << arguments.sharers_log2;
    const struct dispatch dispatch = {
        .kernel = {&shader_attention_combine,
                   ATTENTION_THREADS,
                   {[ATTENTION_RESULT_PAIRS_CONSTANT] = attention->result_rotation.arguments.pairs,
                    [ATTENTION_RESULT_OFFSET_CONSTANT] = attention->result_rotation.arguments.offset}},
        .grid = {(uint32_t)divide_up(threads, ATTENTION_THREADS)},
        WITH_ARGUMENTS(arguments)};
    builder_emit(job->builder, &dispatch);
}

static uint64_t partial_bytes(const struct job *job, struct part part) {
    const uint64_t partials =
        job->shape.splits > 1 ? count_rows(job->attention, part) * job->shape.splits : 0;
    return partials * PARTIAL_BYTES((uint64_t)job->attention->values->ne[0]);
}

static uint64_t sparse_index_bytes(const struct job *job, struct part part) {
    return job->attention->sparse_cells ? SPARSE_BYTES((uint64_t)room_of(job)) * part.tokens * part.batches
                                        : 0;
}

static uint64_t part_bytes(const struct job *job, struct part part) {
    return partial_bytes(job, part) + sparse_index_bytes(job, part);
}

static struct part largest_part(const struct job *job) {
    const struct attention *attention = job->attention;
    const struct part whole = {.batches = attention->batches, .tokens = attention->tokens};
    if (part_bytes(job, whole) <= job->most_part_bytes &&
        converted_cell_bytes(attention) * job->shape.split_cells * attention->batches <=
            job->most_converted_bytes) {
        return whole;
    }
    const uint64_t token_bytes = max_u64(1, part_bytes(job, (struct part){.batches = 1, .tokens = 1}));
    const uint64_t most_tokens = max_u64(1, job->most_part_bytes / token_bytes);
    return (struct part){
        .batches = 1,
        .tokens = (uint32_t)divide_up(attention->tokens, divide_up(attention->tokens, most_tokens))};
}

uint32_t attention_longest_split(const struct builder *builder, const struct attention *attention) {
    const uint64_t blocks = builder_scaled(builder, CONVERTED_BYTES) /
                            max_u64(1, converted_cell_bytes(attention) * ATTENTION_THREADS);
    return (uint32_t)min_u64(ATTENTION_MAX_SPLIT_CELLS, max_u64(1, blocks) * ATTENTION_THREADS);
}

bool attention_batch_is_one_part(const struct builder *builder, const struct attention *attention,
                                 uint32_t splits) {
    const uint64_t partials = splits > 1 ? (uint64_t)MAX_FIXED_TOKENS * attention->heads * splits : 0;
    return partials * PARTIAL_BYTES((uint64_t)attention->values->ne[0]) <=
           builder_scaled(builder, PART_BYTES);
}

static uint32_t cells_in_a_round(const struct job *job, struct part part) {
    const uint64_t split_bytes = converted_cell_bytes(job->attention) * job->shape.split_cells * part.batches;
    const uint64_t splits =
        split_bytes ? max_u64(1, job->most_converted_bytes / split_bytes) : job->shape.splits;
    return (uint32_t)min_u64(job->attention->cells, splits * job->shape.split_cells);
}

static void emit_part(const struct job *job, struct part part) {
    const uint32_t step = cells_in_a_round(job, part),
                   cells = job->attention->sparse_cells ? step : job->attention->cells;
    if (job->attention->sparse_cells) {
        emit_sparse_indices(job, part);
    }
    for (uint32_t cell = 0; cell < cells; cell += step) {
        emit_round(job, (struct round){part, cell, (uint32_t)min_u64(step, cells - cell)});
    }
    if (job->shape.splits > 1) {
        emit_combine(job, part);
    }
}

void attention_emit(struct builder *builder, const void *described, const void *config) {
    const struct attention *attention = described;
    struct job job = {.builder = builder,
                      .attention = attention,
                      .shape = *(const struct attention_config *)config,
                      .keys = {attention->keys, attention->key_format},
                      .values = {attention->values, attention->value_format},
                      .most_part_bytes = builder_scaled(builder, PART_BYTES),
                      .most_converted_bytes = builder_scaled(builder, CONVERTED_BYTES)};
    const struct part largest = largest_part(&job);
    const uint64_t round_cells = (uint64_t)cells_in_a_round(&job, largest) * largest.batches;
    job.partials = builder_temporary(builder, partial_bytes(&job, largest));
    job.sparse_indices = builder_temporary(builder, sparse_index_bytes(&job, largest));
    job.keys.converted = builder_temporary(builder, round_cells * converted_bytes(attention->keys));
    job.values.converted = builder_temporary(builder, round_cells * converted_bytes(attention->values));
    if (attention->new_rows.rotation.arguments.pairs) {
        job.rotation_table = rotation_emit_table(builder, &attention->new_rows.rotation);
    }
    if (attention->result_rotation.arguments.pairs) {
        job.result_table = rotation_emit_table(builder, &attention->result_rotation);
    }
    for (uint32_t batch = 0; batch < attention->batches; batch += largest.batches) {
        for (uint32_t token = 0; token < attention->tokens; token += largest.tokens) {
            const uint32_t tokens = (uint32_t)min_u64(largest.tokens, attention->tokens - token);
            emit_part(&job, (struct part){batch, largest.batches, token, tokens});
        }
    }
}

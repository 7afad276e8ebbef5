// Configures and dispatches the kernel for a few tokens in a short context.
#include "ops/attention/short.h"

#include "ops/attention/attention.h"
#include "shaders.h"

#define MOST_THREADS 512
#define MOST_SUBGROUPS 16
#define MOST_TEAM_CELLS 4
#define MOST_FETCHED_VEC8S 8 // for each lane
#define OTHER_WORDS 44       // the registers that hold no vec8
#define NEW_ROW_WORDS 4      // for each element: itself, its gain, its partner and its angle
// Of many sequences, each row reading its keys and values for itself pays up to this many cells in all.
#define MOST_ROW_CELLS 131072

static bool has_short_strides(const struct value *value) {
    return !value || value_bytes(value) <= UINT32_MAX;
}

// A token's bits depend on the workgroup's shape, so that depends on the widths alone.
static uint32_t choose_threads(const struct gpu_limits *limits, uint64_t value_width) {
    uint32_t subgroups = (uint32_t)min_u64(min_u64(MOST_SUBGROUPS, limits->subgroup_size),
                                           min_u64(MOST_THREADS, limits->threads) / limits->subgroup_size);
    while (subgroups > 1 && 4 * value_width * subgroups > limits->shared_bytes / 4 * 3 - 4 * SHORT_CELLS) {
        subgroups /= 2;
    }
    return subgroups * limits->subgroup_size;
}

// Counts the largest batch's rows, so that one token and a batch get the same fusion and the same bits.
static bool new_rows_fit(const struct gpu_limits *limits, const struct gpu_kernel *kernel, uint64_t width) {
    const uint64_t subgroups = kernel->threads / limits->subgroup_size;
    return 4 * (SHORT_CELLS + (subgroups + 1 + MAX_FIXED_TOKENS) * width + 2 * subgroups + 16) <=
           limits->shared_bytes;
}

static void set_new_row_constants(const struct attention *attention, uint32_t *constants) {
    const struct new_rows *rows = &attention->new_rows;
    constants[SHORT_NEW_ROWS_CONSTANT] = attention->tokens * attention->batches > 1 ? MAX_FIXED_TOKENS : 1;
    constants[SHORT_WIDE_INDICES_CONSTANT] = rows->keys.indices->type == GGML_TYPE_I64;
    constants[SHORT_PAIRS_CONSTANT] = rows->rotation.arguments.pairs;
    constants[SHORT_PAIR_OFFSET_CONSTANT] = rows->rotation.arguments.offset;
    constants[SHORT_NEIGHBOURS_CONSTANT] = rows->rotation.pairs_are_neighbours;
    constants[SHORT_NORM_CONSTANT] = rows->has_norm;
}

const char *attention_configure_short(const struct builder *builder, const void *described,
                                      const void *parameters, void *config) {
    (void)parameters;
    const struct attention *attention = described;
    const struct gpu_caps *caps = builder_caps(builder);
    if (!attention_in_f16x8s(attention)) {
        return "its operands are not aligned f16x8 vectors";
    }
    const bool has_few_rows =
        (uint64_t)attention->tokens * attention->batches <= MAX_FIXED_TOKENS ||
        (attention->tokens == 1 && value_rows(attention->result) * attention->cells <= MOST_ROW_CELLS);
    if (!has_few_rows || attention->sparse_cells ||
        attention->cells > min_u64(SHORT_CELLS, attention_longest_split(builder, attention))) {
        return "there are too many tokens or cells";
    }
    if (!has_short_strides(attention->queries) || !has_short_strides(attention->keys) ||
        !has_short_strides(attention->values) || !has_short_strides(attention->mask)) {
        return "an operand spans 4 GiB or more";
    }
    const uint32_t key_vec8s = (uint32_t)attention->keys->ne[0] / 8,
                   value_vec8s = (uint32_t)attention->values->ne[0] / 8;
    const uint32_t team =
        (uint32_t)min_u64(power_of_two_at_least(max_u64(key_vec8s, value_vec8s)), caps->limits.subgroup_size);
    const uint64_t lane_vec8s = divide_up(key_vec8s, team) + divide_up(value_vec8s, team);
    struct gpu_kernel kernel = {
        &shader_attention_short,
        choose_threads(&caps->limits, 8ULL * value_vec8s),
        {[SHORT_KEY_VEC8S_CONSTANT] = key_vec8s,
         [SHORT_VALUE_VEC8S_CONSTANT] = value_vec8s,
         [SHORT_TEAM_CONSTANT] = team,
         [SHORT_KEY_RATIO_CONSTANT] = (uint32_t)(attention->heads / attention->keys->ne[2]),
         [SHORT_VALUE_RATIO_CONSTANT] = (uint32_t)(attention->heads / attention->values->ne[2])}};
    const uint64_t registers = gpu_kernel_registers(caps, &kernel);
    uint32_t cells = MOST_TEAM_CELLS;
    while (cells > 1 && (cells * lane_vec8s > MOST_FETCHED_VEC8S ||
                         lane_vec8s * (8 + 5 * cells) + OTHER_WORDS > registers)) {
        cells /= 2;
    }
    kernel.constants[SHORT_TEAM_CELLS_CONSTANT] = cells;
    if (lane_vec8s * 8 + OTHER_WORDS > registers) {
        return "a query and its sums do not fit a subgroup's registers";
    }
    if (attention->new_rows.keys.cache) {
        if (!new_rows_fit(&caps->limits, &kernel, 8ULL * key_vec8s)) {
            return "the new keys and values do not fit in shared memory";
        }
        const uint64_t lane_floats = divide_up(8ULL * key_vec8s, caps->limits.subgroup_size);
        if (caps->quirks & QUIRK_SPILLS_READILY && NEW_ROW_WORDS * lane_floats + OTHER_WORDS > registers) {
            return "a new key does not fit a subgroup's registers";
        }
        set_new_row_constants(attention, kernel.constants);
    }
    struct attention_config *shape = config;
    *shape = (struct attention_config){kernel, .rows = 1, .column_groups = 1, .split_cells = attention->cells,
                                       .splits = 1};
    attention_set_constants(attention, shape);
    return NULL;
}

static short_operand shorten(attention_operand operand, uint64_t extra) {
    return (short_operand){operand.address, (u32)operand.row_stride, (u32)operand.head_stride,
                           (u32)operand.batch_stride, (u32)extra};
}

static new_row_arguments bind_new_rows(struct builder *builder, const struct attention *attention,
                                       struct range table) {
    const struct new_rows *rows = &attention->new_rows;
    const struct value *keys = attention->keys;
    bind_value(builder, ACCESS_WRITE, rows->keys.cache);
    bind_value(builder, ACCESS_WRITE, rows->values.cache);
    return (new_row_arguments){.keys = bind_value(builder, ACCESS_READ, &rows->keys.source),
                               .values = bind_value(builder, ACCESS_READ, &rows->values.source),
                               .key_rows = bind_value(builder, ACCESS_READ, rows->keys.indices),
                               .value_rows = bind_value(builder, ACCESS_READ, rows->values.indices),
                               .query_gain = bind_value(builder, ACCESS_READ, rows->query_gain),
                               .key_gain = bind_value(builder, ACCESS_READ, rows->key_gain),
                               .table = bind_range(builder, ACCESS_READ, table),
                               .index_report = builder_index_report(builder),
                               .count = attention->tokens * attention->batches,
                               .first_row = (u32)((keys->offset - rows->keys.cache->offset) / keys->nb[1]),
                               .batch_rows = (u32)(keys->nb[3] / keys->nb[1]),
                               .epsilon = rows->epsilon,
                               .query_scale = rows->query_scale};
}

void attention_emit_short(struct builder *builder, const struct attention *attention,
                          struct dispatch dispatch, uint32_t batches, struct range table) {
    const attention_arguments *usual = dispatch.arguments;
    const struct new_rows *rows = &attention->new_rows;
    const attention_short_arguments arguments = {
        .queries = shorten(usual->queries, 0),
        .keys = shorten(usual->keys, rows->keys.source.nb[1]),
        .values = shorten(usual->values, rows->values.source.nb[1]),
        .mask = shorten(usual->mask, usual->mask_heads),
        .result = usual->target,
        .sinks = usual->sinks,
        .cache_rows = usual->cache_rows,
        .tokens = usual->tokens,
        .heads = usual->heads,
        .cells = usual->cells,
        .mask_batches = usual->mask_batches,
        .last_cache_row = rows->keys.cache ? (u32)rows->keys.cache->ne[1] - 1 : usual->last_cache_row,
        .scale = usual->scale,
        .max_bias = usual->max_bias,
        .soft_cap = usual->soft_cap,
        .new_rows = rows->keys.cache ? bind_new_rows(builder, attention, table) : (new_row_arguments){0}};
    builder_emit(builder, &(struct dispatch){dispatch.kernel,
                                             {usual->heads, usual->tokens, batches},
                                             WITH_ARGUMENTS(arguments),
                                             .bytes = dispatch.bytes,
                                             .flops = dispatch.flops});
}

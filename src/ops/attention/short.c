// Configures and dispatches the kernel for a few tokens in a short context.
#include "ops/attention/short.h"

#include "ops/attention/attention.h"
#include "shaders.h"

#define MOST_THREADS 512
#define MOST_SUBGROUPS 16
#define MOST_TEAM_CELLS 4
#define MOST_FETCHED_VEC8S 8 // for each lane
#define MOST_ROWS 4
#define MANY_HEADS 64
#define MANY_WORKGROUPS 256
#define OTHER_WORDS 44   // the registers that hold no vec8
#define NEW_ROW_WORDS 4  // for each element: itself, its gain, its partner and its angle
#define DELAYED_WORDS 20 // that a compiler saves by delaying loads
// Workgroups read the keys and values for themselves, and multiply without matrices. That pays up to these
// numbers of cells, or of products for one token, whichever reaches further; and of products for many
// sequences together.
#define MOST_CELLS 1024
#define MOST_PRODUCTS (1ULL << 26)

static bool has_short_strides(const struct value *value) {
    return !value || value_bytes(value) <= UINT32_MAX;
}

// It does not follow the context's length, so that cells which are masked change no bit. Many heads fill a
// device with fewer splits.
static uint32_t split_cells(const struct attention *attention) {
    return attention->heads < MANY_HEADS ? 256 : 512;
}

// A token's bits depend on the workgroup's shape, so that depends on the widths alone.
static uint32_t choose_threads(const struct gpu_limits *limits, uint64_t value_width) {
    uint32_t subgroups = (uint32_t)min_u64(min_u64(MOST_SUBGROUPS, limits->subgroup_size),
                                           min_u64(MOST_THREADS, limits->threads) / limits->subgroup_size);
    while (subgroups > 1 && 4 * value_width * subgroups > limits->shared_bytes / 3 * 2ULL) {
        subgroups /= 2;
    }
    return subgroups * limits->subgroup_size;
}

// Counts the largest batch's new rows, so that one token and a batch get the same fusion and the same bits.
static uint64_t shared_bytes(const struct attention *attention, uint64_t subgroups, uint64_t rows) {
    const uint64_t width = (uint64_t)attention->values->ne[0];
    const uint64_t made = attention->new_rows.keys.cache ? (rows + MAX_FIXED_TOKENS) * width : 0;
    return 4 * (split_cells(attention) + rows * subgroups * (width + 2) + made + 16);
}

// Up to MAX_FIXED_TOKENS the answer does not depend on the tokens.
static bool is_short(const struct attention *attention) {
    const uint64_t rows = (uint64_t)attention->tokens * attention->batches;
    const uint64_t products = (uint64_t)attention->heads * attention->cells *
                              (uint64_t)(attention->keys->ne[0] + attention->values->ne[0]);
    if (rows > MAX_FIXED_TOKENS) {
        return attention->tokens == 1 && rows * products <= MOST_PRODUCTS;
    }
    return attention->cells <= MOST_CELLS || products <= MOST_PRODUCTS;
}

// Heads that share a workgroup share its loads. That counts once there are more workgroups than a device runs
// at once.
static uint32_t most_rows(const struct attention *attention) {
    const bool are_alike = attention->group * attention->keys->ne[2] == attention->heads &&
                           attention->keys->ne[2] == attention->values->ne[2];
    const bool are_many =
        value_rows(attention->result) * divide_up(attention->cells, split_cells(attention)) > MANY_WORKGROUPS;
    return are_alike && are_many ? (uint32_t)min_u64(MOST_ROWS, power_of_two_at_least(attention->group)) : 1;
}

static bool is_plain(const struct attention *attention) {
    const struct value *mask = attention->mask;
    return attention->soft_cap == 0 && attention->max_bias <= 0 &&
           (!mask || (mask->ne[2] == 1 && (mask->ne[3] == 1 || mask->ne[3] == attention->batches)));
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

// A lane's registers, for `rows` queries with their sums and for `cells` fetched cells.
static uint64_t held_words(uint64_t lane_vec8s, uint64_t rows, uint64_t cells) {
    return lane_vec8s * (8 * rows + 5 * cells) + OTHER_WORDS;
}

const char *attention_configure_short(const struct builder *builder, const void *described,
                                      const void *parameters, void *config) {
    (void)parameters;
    const struct attention *attention = described;
    const struct gpu_caps *caps = builder_caps(builder);
    if (!attention_in_f16x8s(attention)) {
        return "its operands are not aligned f16x8 vectors";
    }
    if (!is_short(attention) || attention->sparse_cells ||
        attention_longest_split(builder, attention) < min_u64(attention->cells, split_cells(attention))) {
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
        {[SHORT_PLAIN_CONSTANT] = is_plain(attention),
         [SHORT_SPLIT_CELLS_CONSTANT] = split_cells(attention),
         [SHORT_SPLITS_CONSTANT] = attention->cells > split_cells(attention),
         [ATTENTION_RESULT_PAIRS_CONSTANT] = attention->result_rotation.arguments.pairs,
         [ATTENTION_RESULT_OFFSET_CONSTANT] = attention->result_rotation.arguments.offset,
         [SHORT_KEY_VEC8S_CONSTANT] = key_vec8s,
         [SHORT_VALUE_VEC8S_CONSTANT] = value_vec8s,
         [SHORT_TEAM_CONSTANT] = team,
         [SHORT_KEY_RATIO_CONSTANT] = (uint32_t)(attention->heads / attention->keys->ne[2]),
         [SHORT_VALUE_RATIO_CONSTANT] = (uint32_t)(attention->heads / attention->values->ne[2])}};
    const uint64_t registers = gpu_kernel_registers(caps, &kernel);
    if (held_words(lane_vec8s, 1, 0) > registers) {
        return "a query and its sums do not fit a subgroup's registers";
    }
    uint32_t cells = MOST_TEAM_CELLS;
    while (cells > 1 &&
           (cells * lane_vec8s > MOST_FETCHED_VEC8S || held_words(lane_vec8s, 1, cells) > registers)) {
        cells /= 2;
    }
    kernel.constants[SHORT_TEAM_CELLS_CONSTANT] = cells;
    const bool spills_readily = caps->quirks & QUIRK_SPILLS_READILY;
    const uint64_t subgroups = kernel.threads / caps->limits.subgroup_size;
    uint32_t rows = most_rows(attention);
    while (rows > 1 &&
           (held_words(lane_vec8s, rows, cells) > registers + (spills_readily ? 0 : DELAYED_WORDS) ||
            shared_bytes(attention, subgroups, rows) > caps->limits.shared_bytes)) {
        rows /= 2;
    }
    const uint32_t splits = (uint32_t)divide_up(attention->cells, split_cells(attention));
    const uint64_t new_row_words =
        NEW_ROW_WORDS * divide_up(8ULL * key_vec8s, caps->limits.subgroup_size) + OTHER_WORDS;
    const bool is_tight = spills_readily && (rows > 1 || held_words(lane_vec8s, 1, cells) > registers);
    const bool has_room = new_row_words + 4 * lane_vec8s * cells <= registers;
    kernel.constants[SHORT_LOADING_CONSTANT] = is_tight   ? SHORT_LOADS_VALUES_LATE
                                               : has_room ? SHORT_LOADS_EARLY
                                                          : SHORT_LOADS_TOGETHER;
    if (attention->new_rows.keys.cache) {
        if (shared_bytes(attention, subgroups, rows) > caps->limits.shared_bytes) {
            return "the new keys and values do not fit in shared memory";
        }
        if (!attention_batch_is_one_part(builder, attention, splits)) {
            return "the partial results do not fit their scratch";
        }
        if (spills_readily && new_row_words > registers) {
            return "a new key does not fit a subgroup's registers";
        }
        set_new_row_constants(attention, kernel.constants);
    }
    struct attention_config *shape = config;
    *shape = (struct attention_config){
        kernel, rows, .column_groups = 1,
        .split_cells = (uint32_t)min_u64(attention->cells, split_cells(attention)), .splits = splits};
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
                               .value_rows = bind_value(builder, ACCESS_READ, rows->values.indices),
                               .query_gain = bind_value(builder, ACCESS_READ, rows->query_gain),
                               .key_gain = bind_value(builder, ACCESS_READ, rows->key_gain),
                               .table = bind_range(builder, ACCESS_READ, table),
                               .index_report = builder_index_report(builder),
                               .first_row = (u32)((keys->offset - rows->keys.cache->offset) / keys->nb[1]),
                               .batch_rows = (u32)(keys->nb[3] / keys->nb[1]),
                               .epsilon = rows->epsilon,
                               .query_scale = rows->query_scale};
}

void attention_emit_short(struct builder *builder, const struct attention *attention,
                          struct dispatch dispatch, uint32_t batches, struct range table,
                          struct range result_table) {
    const attention_arguments *usual = dispatch.arguments;
    const struct new_rows *rows = &attention->new_rows;
    const attention_short_arguments arguments = {
        .queries = shorten(usual->queries, 0),
        .keys = shorten(usual->keys, rows->keys.source.nb[1]),
        .values = shorten(usual->values, rows->values.source.nb[1]),
        .mask = shorten(usual->mask, usual->mask_heads),
        .target = usual->target,
        .sinks = usual->sinks,
        .cache_rows =
            rows->keys.cache ? bind_value(builder, ACCESS_READ, rows->keys.indices) : usual->cache_rows,
        .result_table = bind_range(builder, ACCESS_READ, result_table),
        .tokens = usual->tokens,
        .heads = usual->heads,
        .cells = usual->cells,
        .mask_batches = usual->mask_batches,
        .batches = batches,
        .first_split = usual->first_split,
        .last_cache_row = rows->keys.cache ? (u32)rows->keys.cache->ne[1] - 1 : usual->last_cache_row,
        .scale = usual->scale,
        .max_bias = usual->max_bias,
        .soft_cap = usual->soft_cap,
        .new_rows = rows->keys.cache ? bind_new_rows(builder, attention, table) : (new_row_arguments){0}};
    const uint32_t head_tiles =
        usual->heads / usual->key_ratio *
        (uint32_t)divide_up(usual->key_ratio, dispatch.kernel.constants[ATTENTION_ROWS_CONSTANT]);
    builder_emit(builder, &(struct dispatch){dispatch.kernel,
                                             {head_tiles, usual->tokens * dispatch.grid[2], batches},
                                             WITH_ARGUMENTS(arguments),
                                             .bytes = dispatch.bytes,
                                             .flops = dispatch.flops});
}

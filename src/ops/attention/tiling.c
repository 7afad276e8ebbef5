// A variant's tile of rows and its KV split.
#include "ops/attention/attention.h"

// Workgroups that it takes to occupy a large GPU, and to keep its memory busy.
#define BUSY_WORKGROUPS 128
#define STREAMING_WORKGROUPS 256
// A long prompt is split until it has this many, so that the last ones to finish matter little,
#define BALANCED_WORKGROUPS 1024
// but into no fewer cells each than pay for a partial result.
#define BALANCED_SPLIT_CELLS 1024
// Both are for tiles of up to this many rows. A larger tile takes the place of several.
#define BALANCED_ROWS 64
// Walking this many cells costs less than the barrier before attention_combine.
#define UNSPLIT_CELLS 256
// The most 32-bit registers that the lanes of a subgroup take together.
#define SUBGROUP_WORDS (32 * 256)

uint64_t attention_count_tiles(const struct attention *attention, uint64_t tokens, uint32_t rows) {
    return attention->sparse_cells ? tokens * divide_up(attention->group, rows)
                                   : divide_up(tokens * attention->group, rows);
}

static uint64_t count_tiles(const struct attention *attention, uint64_t tokens, uint32_t rows) {
    return attention_count_tiles(attention, tokens, rows) * (attention->heads / attention->group);
}

static uint32_t walked_cells(const struct attention *attention) {
    return attention->sparse_cells ? attention->sparse_cells : attention->cells;
}

static uint64_t wanted_split_cells(const struct attention *attention, struct attention_tiling tiling) {
    const uint64_t cells = walked_cells(attention);
    if (cells <= UNSPLIT_CELLS) {
        return cells;
    }
    if (attention->tokens <= MAX_FIXED_TOKENS) {
        return divide_up(cells,
                         max_u64(1, STREAMING_WORKGROUPS / count_tiles(attention, 1, tiling.least_rows)));
    }
    const uint64_t work =
        cells * count_tiles(attention, attention->tokens, tiling.most_rows) * attention->batches;
    const uint64_t places = divide_up(tiling.most_rows, BALANCED_ROWS);
    return max_u64(divide_up(work * places, BALANCED_WORKGROUPS),
                   min_u64(places * places * BALANCED_SPLIT_CELLS, work / BUSY_WORKGROUPS));
}

// The largest tile reads the cache least often, but is of no use while most of the device is idle.
static uint32_t choose_rows(const struct attention *attention, struct attention_tiling tiling,
                            uint32_t splits) {
    const uint64_t all_rows = (uint64_t)(attention->sparse_cells ? 1 : attention->tokens) * attention->group;
    const uint32_t rows = (uint32_t)min_u64(tiling.most_rows, round_up(all_rows, tiling.least_rows));
    const uint64_t workgroups = count_tiles(attention, attention->tokens, rows) * attention->batches * splits;
    return workgroups >= BUSY_WORKGROUPS / 2 ? rows : tiling.least_rows;
}

struct attention_config attention_shape(const struct builder *builder, const struct attention *attention,
                                        struct attention_tiling tiling) {
    const uint64_t split_cells = min_u64(round_up(wanted_split_cells(attention, tiling), tiling.block),
                                         attention_longest_split(builder, attention));
    struct attention_config shape = {.column_groups = 1,
                                     .splits = (uint32_t)divide_up(walked_cells(attention), split_cells)};
    shape.split_cells = (uint32_t)round_up(divide_up(walked_cells(attention), shape.splits), tiling.block);
    shape.rows = choose_rows(attention, tiling, shape.splits);
    return shape;
}

void attention_set_constants(const struct attention *attention, struct attention_config *shape) {
    shape->kernel.constants[ATTENTION_ROWS_CONSTANT] = shape->rows;
    shape->kernel.constants[ATTENTION_KEY_TYPE_CONSTANT] = attention_type_as_read(attention->keys);
    shape->kernel.constants[ATTENTION_VALUE_TYPE_CONSTANT] = attention_type_as_read(attention->values);
    shape->kernel.constants[ATTENTION_LISTED_CONSTANT] = attention_listed_operands(attention);
}

// A quarter of the registers, since compilers hold some sums twice. Where a subgroup is wider than 32, each
// register takes more of the register file, and using them all would leave room for no other subgroup.
uint32_t attention_sum_words(const struct gpu_caps *caps, const struct gpu_kernel *kernel) {
    return (uint32_t)min_u64(gpu_kernel_registers(caps, kernel),
                             SUBGROUP_WORDS / gpu_kernel_subgroup_size(caps, kernel)) /
           4;
}

uint32_t attention_columns(const struct attention *attention, uint32_t sum_words) {
    return (uint32_t)max_u64(64, min_u64(power_of_two_at_least(attention->values->ne[0]), 8ULL * sum_words));
}

void attention_set_columns(const struct attention *attention, uint32_t columns,
                           struct attention_config *shape) {
    uint32_t *constants = shape->kernel.constants;
    constants[ATTENTION_MASK_IN_F16X8_CONSTANT] = attention_mask_in_f16x8(attention);
    constants[ATTENTION_KEY_WIDTH_CONSTANT] = (uint32_t)attention->keys->ne[0];
    constants[ATTENTION_VALUE_WIDTH_CONSTANT] = (uint32_t)attention->values->ne[0];
    constants[ATTENTION_COLUMNS_CONSTANT] = columns;
    shape->column_groups = (uint32_t)divide_up(attention->values->ne[0], columns);
    attention_set_constants(attention, shape);
}

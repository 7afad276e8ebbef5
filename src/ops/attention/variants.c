// The variants of attention, each with its tile of rows and its KV split. They are not timed.
#include <math.h>

#include "cases/variant_case.h"
#include "kernel/element.h"
#include "kernel/reduce.h"
#include "ops/attention/attention.h"
#include "ops/table.h"
#include "shaders.h"

// Workgroups that it takes to occupy a large GPU, and to keep its memory busy.
#define BUSY_WORKGROUPS 128
#define STREAMING_WORKGROUPS 256
// A long prompt is split until it has this many, so that the last ones to finish matter little,
#define BALANCED_WORKGROUPS 1024
// but into no fewer cells each than pay for a partial result.
#define BALANCED_SPLIT_CELLS 1024
// Walking this many cells costs less than the barrier before attention_combine.
#define UNSPLIT_CELLS 256
// A few tokens spread this many cells over the device at a block for each workgroup, which sparse indices
// cannot beat.
#define SPREAD_CELLS 4096
// Rows of a tile on most devices.
#define USUAL_TILE_ROWS 16

// For the matrix kernel; words are 32-bit registers of one lane.
#define MAX_TILE_ROWS 64
#define MAX_SUM_WORDS 128
#define HELD_WORDS 160 // sums and fetched pieces together

#define MOST_SHORT_THREADS 1024

// A kernel's tile is a multiple of `least_rows`, and its KV split a multiple of `block`.
struct tiling {
    uint32_t least_rows, most_rows, block;
};

_Static_assert(CACHE_Q4_0 == GGML_TYPE_Q4_0 && CACHE_Q8_0 == GGML_TYPE_Q8_0, "cache types are ggml's");
_Static_assert(MAX_TILE_ROWS <= 64 &&
                   ATTENTION_MAX_VALUE_WIDTH <= 1LL * ATTENTION_SUBGROUPS * ATTENTION_PIECE_F16X8S,
               "matrix_non_finite.glsl keeps two bits for each row in an vec for each column");

bool attention_reads_in_place(const struct value *cache) {
    if (cache->type == GGML_TYPE_Q8_0 || cache->type == GGML_TYPE_Q4_0) {
        return cache->ne[0] % 64 == 0 && value_rows_aligned(cache, 4);
    }
    return element_is_float(cache->type);
}

enum ggml_type attention_type_as_read(const struct value *cache) {
    return attention_reads_in_place(cache) ? cache->type : GGML_TYPE_F16;
}

static bool in_vec8s(const struct value *value) {
    return ggml_is_quantized(value->type) || (value->ne[0] % 8 == 0 && value_rows_aligned(value, 16));
}

bool attention_mask_in_f16x8(const struct attention *attention) {
    return attention->mask && !attention->cache_rows && attention->cells % 8 == 0 &&
           value_rows_aligned(attention->mask, 16);
}

// Tokens no longer share a tile then, so a small group of heads leaves most of one empty.
bool attention_suits_sparse_indices(const struct attention *attention, int32_t sparse_cells) {
    return sparse_cells > 0 && attention_mask_in_f16x8(attention) && attention->mask->ne[2] == 1 &&
           attention_reads_in_place(attention->keys) && attention_reads_in_place(attention->values) &&
           (attention->tokens > MAX_FIXED_TOKENS || attention->cells > SPREAD_CELLS) &&
           2 * round_up(attention->group, USUAL_TILE_ROWS) * sparse_cells <=
               (uint64_t)attention->group * attention->cells;
}

// f32 and bf16 are not: their range is wider than f16's.
static bool is_fetchable(const struct value *cache) {
    return in_vec8s(cache) && cache->type != GGML_TYPE_F32 && cache->type != GGML_TYPE_BF16;
}

// As the matrix kernel and the short one need them.
static bool operands_in_vec8s(const struct attention *attention) {
    return is_fetchable(attention->keys) && is_fetchable(attention->values) && in_vec8s(attention->queries) &&
           in_vec8s(attention->result);
}

static uint32_t key_pieces(const struct attention *attention) {
    return ATTENTION_KEY_PIECES((uint32_t)attention->keys->ne[0]);
}

static uint32_t value_slice(const struct attention *attention) {
    const uint64_t columns = divide_up(attention->values->ne[0], ATTENTION_SUBGROUPS);
    return (uint32_t)(columns > 64 ? round_up(columns, 64) : max_u64(16, power_of_two_at_least(columns)));
}

static uint32_t area_f16x8s(const struct attention *attention, uint32_t rows) {
    const uint64_t strip = ATTENTION_STRIP(value_slice(attention)),
                   band = ATTENTION_PIECE_F16X8S / (strip / 8);
    return (uint32_t)max_u64(band * ATTENTION_VALUE_STRIDE(strip), (uint64_t)rows * ATTENTION_FLOAT_STRIDE) +
           1;
}

static uint32_t sum_words(const struct gpu_caps *caps, const struct attention *attention, uint32_t rows) {
    return rows * value_slice(attention) / caps->limits.subgroup_size;
}

static bool matrix_tile_fits(const struct gpu_caps *caps, const struct attention *attention, uint32_t rows) {
    const uint32_t row_f16x8s = ATTENTION_QUERY_STRIDE(key_pieces(attention)) + ATTENTION_WEIGHT_STRIDE;
    const uint32_t f16x8s = rows * row_f16x8s + ATTENTION_SUBGROUPS * area_f16x8s(attention, rows);
    // A row also has its rescale and its multiplier, and a subgroup its flag of finite sums.
    const uint32_t words = 2 * rows + ATTENTION_SUBGROUPS + ATTENTION_LIVE_WORDS;
    return f16x8s * 16 + words * 4 <= caps->limits.shared_bytes &&
           sum_words(caps, attention, rows) <= MAX_SUM_WORDS;
}

// `most_rows` is 0 if no tile fits.
static struct tiling matrix_tiling(const struct gpu_caps *caps, const struct attention *attention) {
    const uint32_t threads = ATTENTION_SUBGROUPS * caps->limits.subgroup_size;
    struct tiling tiling = {(uint32_t)max_u64(caps->matrix.m, threads / 8), 0, ATTENTION_BLOCK};
    for (uint32_t rows = tiling.least_rows; rows <= MAX_TILE_ROWS && matrix_tile_fits(caps, attention, rows);
         rows += tiling.least_rows) {
        tiling.most_rows = rows;
    }
    return tiling;
}

static struct tiling portable_tiling(const struct attention *attention) {
    return (struct tiling){4, attention->keys->ne[0] * 8 <= ATTENTION_QUERY_FLOATS ? 8 : 4,
                           ATTENTION_THREADS};
}

// The smallest tile waits for memory, so it fetches up to a whole block ahead. The others need only have
// their values on the way while they multiply keys, and the reverse.
static uint32_t pieces_ahead(const struct gpu_caps *caps, const struct attention *attention, uint32_t rows,
                             bool smallest) {
    const uint64_t keys = key_pieces(attention), values = value_slice(attention) / 16;
    const uint64_t piece_words = ATTENTION_PIECE_F16X8S * 4 / caps->limits.subgroup_size;
    const uint64_t room = max_u64(1, (HELD_WORDS - sum_words(caps, attention, rows)) / piece_words);
    return (uint32_t)min_u64(room, smallest ? keys + values : max_u64(keys, values));
}

static struct gpu_kernel matrix_kernel(const struct gpu_caps *caps, const struct attention *attention,
                                       uint32_t rows, bool smallest) {
    return (struct gpu_kernel){caps->quirks & QUIRK_SLOW_UNROLLING ? &shader_attention_matrix_rolled
                                                                   : &shader_attention_matrix,
                               ATTENTION_SUBGROUPS * caps->limits.subgroup_size,
                               {MATRIX_SHAPE_CONSTANTS(caps),
                                [ATTENTION_MASK_IN_F16X8_CONSTANT] = attention_mask_in_f16x8(attention),
                                [ATTENTION_KEY_WIDTH_CONSTANT] = (uint32_t)attention->keys->ne[0],
                                [ATTENTION_VALUE_WIDTH_CONSTANT] = (uint32_t)attention->values->ne[0],
                                [ATTENTION_SLICE_CONSTANT] = value_slice(attention),
                                [ATTENTION_AHEAD_CONSTANT] = pieces_ahead(caps, attention, rows, smallest),
                                [ATTENTION_AREA_CONSTANT] = area_f16x8s(attention, rows)}};
}

static struct gpu_kernel portable_kernel(const struct attention *attention) {
    return (struct gpu_kernel){
        &shader_attention_portable,
        ATTENTION_THREADS,
        {[ATTENTION_ALIGNED_CONSTANT] = in_vec8s(attention->keys) && in_vec8s(attention->values)}};
}

// Conversion follows the list, so what it leaves is in the order of the cells.
static uint32_t listed_operands(const struct attention *attention) {
    if (!attention->cache_rows) {
        return attention->sparse_cells ? LISTED_SPARSE : 0;
    }
    return LISTED_MASK | (attention_reads_in_place(attention->keys) ? LISTED_KEYS : 0) |
           (attention_reads_in_place(attention->values) ? LISTED_VALUES : 0);
}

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

static uint64_t wanted_split_cells(const struct attention *attention, struct tiling tiling) {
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
    return max_u64(divide_up(work, BALANCED_WORKGROUPS),
                   min_u64(BALANCED_SPLIT_CELLS, work / BUSY_WORKGROUPS));
}

// The largest tile reads the cache least often, but is of no use while most of the device is idle.
static uint32_t choose_rows(const struct attention *attention, struct tiling tiling, uint32_t splits) {
    const uint64_t all_rows = (uint64_t)(attention->sparse_cells ? 1 : attention->tokens) * attention->group;
    const uint32_t rows = (uint32_t)min_u64(tiling.most_rows, round_up(all_rows, tiling.least_rows));
    const uint64_t workgroups = count_tiles(attention, attention->tokens, rows) * attention->batches * splits;
    return workgroups >= BUSY_WORKGROUPS / 2 ? rows : tiling.least_rows;
}

static struct attention_config tiled_shape(const struct builder *builder, const struct attention *attention,
                                           struct tiling tiling) {
    const uint64_t split_cells = min_u64(round_up(wanted_split_cells(attention, tiling), tiling.block),
                                         attention_longest_split(builder, attention));
    struct attention_config shape = {.splits = (uint32_t)divide_up(walked_cells(attention), split_cells)};
    shape.split_cells = (uint32_t)round_up(divide_up(walked_cells(attention), shape.splits), tiling.block);
    shape.rows = choose_rows(attention, tiling, shape.splits);
    return shape;
}

static void set_common_constants(const struct attention *attention, struct attention_config *shape) {
    shape->kernel.constants[ATTENTION_ROWS_CONSTANT] = shape->rows;
    shape->kernel.constants[ATTENTION_KEY_TYPE_CONSTANT] = attention_type_as_read(attention->keys);
    shape->kernel.constants[ATTENTION_VALUE_TYPE_CONSTANT] = attention_type_as_read(attention->values);
    shape->kernel.constants[ATTENTION_LISTED_CONSTANT] = listed_operands(attention);
}

static uint64_t short_shared_bytes(const struct gpu_limits *limits, uint32_t threads) {
    const uint64_t words =
        2 * ATTENTION_SHORT_CELLS + REDUCTION_TURNS * threads / limits->subgroup_size + ATTENTION_LIVE_WORDS;
    return 4 * words +
           16 * (ATTENTION_SHORT_SUMS((uint64_t)threads) + 1); // the last vec4 holds the multiplier
}

// Each row reads its keys and values for itself, which pays only while rows and cells are few.
static const char *configure_short(const struct builder *builder, const void *described,
                                   const void *parameters, void *config) {
    (void)parameters;
    const struct attention *attention = described;
    const struct gpu_limits *limits = &builder_caps(builder)->limits;
    if (!operands_in_vec8s(attention)) {
        return "its operands are not aligned f16x8 vectors";
    }
    if ((uint64_t)attention->tokens * attention->batches > MAX_FIXED_TOKENS ||
        attention->cells > min_u64(ATTENTION_SHORT_CELLS, attention_longest_split(builder, attention))) {
        return "there are too many tokens or cells";
    }
    uint32_t threads = (uint32_t)min_u64(MOST_SHORT_THREADS, limits->threads);
    while (short_shared_bytes(limits, threads) > limits->shared_bytes) {
        threads /= 2;
    }
    const uint32_t key_vec8s = (uint32_t)attention->keys->ne[0] / 8;
    struct attention_config *shape = config;
    *shape = (struct attention_config){
        .kernel = {&shader_attention_short,
                   threads,
                   {[ATTENTION_KEY_VEC8S_CONSTANT] = key_vec8s,
                    [ATTENTION_VALUE_VEC8S_CONSTANT] = (uint32_t)attention->values->ne[0] / 8,
                    [ATTENTION_TEAM_CONSTANT] =
                        (uint32_t)min_u64(power_of_two_at_least(key_vec8s), limits->subgroup_size)}},
        .rows = 1,
        .split_cells = attention->cells,
        .splits = 1};
    set_common_constants(attention, shape);
    return NULL;
}

static const char *configure_matrix(const struct builder *builder, const void *attention,
                                    const void *parameters, void *config) {
    (void)parameters;
    const struct gpu_caps *caps = builder_caps(builder);
    if (caps->tier != GPU_TIER_COOPMAT || caps->limits.subgroup_size < 8) {
        return "the device has no cooperative matrices on subgroups of 8 or more";
    }
    if (!operands_in_vec8s(attention)) {
        return "its operands are not aligned f16x8 vectors";
    }
    const struct tiling tiling = matrix_tiling(caps, attention);
    if (!tiling.most_rows) {
        return "no tile fits the shared memory and the registers";
    }
    struct attention_config *shape = config;
    *shape = tiled_shape(builder, attention, tiling);
    shape->kernel = matrix_kernel(caps, attention, shape->rows, shape->rows == tiling.least_rows);
    set_common_constants(attention, shape);
    return NULL;
}

static const char *configure_portable(const struct builder *builder, const void *attention,
                                      const void *parameters, void *config) {
    (void)parameters;
    struct attention_config *shape = config;
    *shape = tiled_shape(builder, attention, portable_tiling(attention));
    shape->kernel = portable_kernel(attention);
    set_common_constants(attention, shape);
    return NULL;
}

// A little more than one tile of rows, over two KV splits. The heads share their keys.
static void self_test_case(struct variant_case *c, const void *described, void *config, void *small_problem) {
    enum {
        HEADS = 2,
        SPLIT_CELLS = ATTENTION_THREADS,
        CELLS = SPLIT_CELLS + 8,
        SHUFFLING_STEP = 7, // has no factor in common with CELLS
        MASKING_STEP = 29,  // leaves each token more than a KV split of sparse indices
        CACHE_ROWS_SLOT = 5
    };
    const struct attention *attention = described;
    struct attention_config *shape = config;
    shape->split_cells = SPLIT_CELLS;
    shape->splits = (uint32_t)divide_up(CELLS, SPLIT_CELLS);

    struct seeded_case *seeded = &c->seeded;
    const int64_t key_width = attention->keys->ne[0], tokens = shape->rows / HEADS + 1;
    const float scale = 4 / sqrtf((float)key_width); // so that the cells' weights differ widely
    struct ggml_tensor *queries = CASE_INPUT(seeded, {key_width, tokens, HEADS});
    struct ggml_tensor *keys = CASE_INPUT(seeded, {key_width, CELLS}, attention_type_as_read(attention->keys),
                                          .fill = FILL_RANDOM_BLOCKS);
    struct ggml_tensor *values =
        CASE_INPUT(seeded, {attention->values->ne[0], CELLS}, attention_type_as_read(attention->values),
                   .fill = FILL_RANDOM_BLOCKS);
    struct ggml_tensor *mask =
        CASE_INPUT(seeded, {CELLS, tokens}, GGML_TYPE_F16, .fill = FILL_MASK, .step = MASKING_STEP);
    struct ggml_tensor *result =
        ggml_flash_attn_ext(seeded->context, queries, keys, values, mask, scale, 0, 0);
    if (attention->cache_rows) {
        // The rows can be out of order only if the kernel finds both keys and values through them.
        const bool shuffles = listed_operands(attention) == (LISTED_MASK | LISTED_KEYS | LISTED_VALUES);
        result->src[CACHE_ROWS_SLOT] = CASE_INPUT(seeded, {CELLS}, GGML_TYPE_I32, .most = CELLS - 1,
                                                  .fill = FILL_CYCLE, .step = shuffles ? SHUFFLING_STEP : 1);
    }
    case_output(seeded, result);
    *(struct attention *)small_problem =
        (struct attention){.result = case_value(c, result),
                           .queries = case_value(c, queries),
                           .keys = case_value(c, keys),
                           .values = case_value(c, values),
                           .mask = case_value(c, mask),
                           .cache_rows = case_value(c, result->src[CACHE_ROWS_SLOT]),
                           .tokens = (uint32_t)tokens,
                           .heads = HEADS,
                           .batches = 1,
                           .cells = CELLS,
                           .group = HEADS,
                           .sparse_cells = attention->sparse_cells ? CELLS : 0,
                           .scale = scale};
}

static const struct variant variants[] = {
    {"attention_short", configure_short, attention_emit},
    {"attention_coopmat", configure_matrix, attention_emit},
    {"attention_portable", configure_portable, attention_emit},
};

const struct family attention_family = {.name = "attention",
                                        WITH_VARIANTS(variants),
                                        .problem_bytes = sizeof(struct attention),
                                        .config_bytes = sizeof(struct attention_config),
                                        .self_test_case = self_test_case};

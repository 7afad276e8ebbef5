// The variants of attention, each with its tile of rows and its span of cells. They are not timed.
#include <math.h>

#include "cases/variant_case.h"
#include "kernel/element.h"
#include "ops/attention/problem.h"
#include "ops/table.h"
#include "shaders.h"

// Workgroups that it takes to occupy a large GPU, and to keep its memory busy.
#define BUSY_WORKGROUPS 128
#define STREAMING_WORKGROUPS 256
// A long prompt is split until it has this many, so that the last ones to finish matter little,
#define BALANCED_WORKGROUPS 1024
// but into no fewer cells each than pay for a partial result.
#define BALANCED_SPAN 1024
// Walking this many cells costs less than the barrier before attention_combine.
#define UNSPLIT_CELLS 256
// A few tokens spread this many cells over the device at a block for each workgroup, which picks cannot beat.
#define SPREAD_CELLS 4096
// Rows of a tile on most devices.
#define USUAL_TILE_ROWS 16

// For the matrix kernel; words are 32-bit registers of one lane.
#define MAX_TILE_ROWS 64
#define MAX_SUM_WORDS 128
#define HELD_WORDS 160 // sums and fetched pieces together

#define MOST_SHORT_THREADS 1024

enum short_constant { KEY_OCTETS = ATTENTION_FIRST_OWN_CONSTANT, VALUE_OCTETS, TEAM };
enum portable_constant { ALIGNED = ATTENTION_FIRST_OWN_CONSTANT };
enum matrix_constant { KEY_WIDTH = ATTENTION_FIRST_OWN_CONSTANT, VALUE_WIDTH, SLICE, AHEAD, AREA };

// A kernel's tile is a multiple of `least_rows`, and its span a multiple of `block`.
struct tiling {
    uint32_t least_rows, most_rows, block;
};

_Static_assert(CACHE_Q4_0 == GGML_TYPE_Q4_0 && CACHE_Q8_0 == GGML_TYPE_Q8_0, "cache types are ggml's");
_Static_assert(MAX_TILE_ROWS <= 64 &&
                   ATTENTION_MAX_VALUE_WIDTH <= 1LL * ATTENTION_SUBGROUPS * ATTENTION_PIECE_OCTETS,
               "matrix_non_finite.glsl keeps two bits for each row in an octet for each column");

bool attention_reads_in_place(const struct value *cache) {
    if (cache->type == GGML_TYPE_Q8_0 || cache->type == GGML_TYPE_Q4_0) {
        return cache->ne[0] % 64 == 0 && value_rows_aligned(cache, 4);
    }
    return element_is_float(cache->type);
}

enum ggml_type attention_type_as_read(const struct value *cache) {
    return attention_reads_in_place(cache) ? cache->type : GGML_TYPE_F16;
}

static bool in_octets(const struct value *tensor) {
    return ggml_is_quantized(tensor->type) || (tensor->ne[0] % 8 == 0 && value_rows_aligned(tensor, 16));
}

bool attention_mask_in_octets(const struct attention_problem *problem) {
    return problem->mask && !problem->cache_rows && problem->cells % 8 == 0 &&
           value_rows_aligned(problem->mask, 16);
}

// Tokens no longer share a tile then, so a small group of heads leaves most of one empty.
bool attention_suits_picks(const struct attention_problem *problem, int32_t picks) {
    return picks > 0 && attention_mask_in_octets(problem) && problem->mask->ne[2] == 1 &&
           attention_reads_in_place(problem->keys) && attention_reads_in_place(problem->values) &&
           (problem->tokens > MAX_FIXED_TOKENS || problem->cells > SPREAD_CELLS) &&
           2 * round_up(problem->group, USUAL_TILE_ROWS) * picks <= (uint64_t)problem->group * problem->cells;
}

// f32 and bf16 are not: their range is wider than f16's.
static bool is_fetchable(const struct value *cache) {
    return in_octets(cache) && cache->type != GGML_TYPE_F32 && cache->type != GGML_TYPE_BF16;
}

// As the matrix kernel and the short one need them.
static bool operands_in_octets(const struct attention_problem *problem) {
    return is_fetchable(problem->keys) && is_fetchable(problem->values) && in_octets(problem->queries) &&
           in_octets(problem->result);
}

// The sizes below are those of matrix.glsl.
static uint32_t key_pieces(const struct attention_problem *problem) {
    return (uint32_t)divide_up(problem->keys->ne[0], 64);
}

static uint32_t value_slice(const struct attention_problem *problem) {
    const uint64_t columns = divide_up(problem->values->ne[0], ATTENTION_SUBGROUPS);
    return (uint32_t)(columns > 64 ? round_up(columns, 64) : max_u64(16, power_of_two_at_least(columns)));
}

static uint32_t area_octets(const struct attention_problem *problem, uint32_t rows) {
    const uint64_t strip_octets = min_u64(value_slice(problem), 64) / 8;
    return (uint32_t)max_u64(ATTENTION_PIECE_OCTETS / strip_octets * (strip_octets + 1), 4 * (uint64_t)rows) +
           1;
}

static uint32_t sum_words(const struct gpu_caps *caps, const struct attention_problem *problem,
                          uint32_t rows) {
    return rows * value_slice(problem) / caps->limits.subgroup_size;
}

static bool matrix_tile_fits(const struct gpu_caps *caps, const struct attention_problem *problem,
                             uint32_t rows) {
    const uint32_t row_octets = key_pieces(problem) * 8 + 1 + ATTENTION_BLOCK / 8 + 1;
    const uint32_t octets = rows * row_octets + ATTENTION_SUBGROUPS * area_octets(problem, rows);
    return octets * 16 + rows * 8 + ATTENTION_SUBGROUPS * 4 + ATTENTION_MAX_SPAN / 8 <=
               caps->limits.shared_bytes &&
           sum_words(caps, problem, rows) <= MAX_SUM_WORDS;
}

// `most_rows` is 0 if no tile fits.
static struct tiling matrix_tiling(const struct gpu_caps *caps, const struct attention_problem *problem) {
    const uint32_t threads = ATTENTION_SUBGROUPS * caps->limits.subgroup_size;
    struct tiling tiling = {(uint32_t)max_u64(caps->matrix.m, threads / 8), 0, ATTENTION_BLOCK};
    for (uint32_t rows = tiling.least_rows; rows <= MAX_TILE_ROWS && matrix_tile_fits(caps, problem, rows);
         rows += tiling.least_rows) {
        tiling.most_rows = rows;
    }
    return tiling;
}

static struct tiling portable_tiling(const struct attention_problem *problem) {
    return (struct tiling){4, problem->keys->ne[0] * 8 <= ATTENTION_QUERY_FLOATS ? 8 : 4, ATTENTION_THREADS};
}

// The smallest tile waits for memory, so it fetches up to a whole block ahead. The others need only have
// their values on the way while they multiply keys, and the reverse.
static uint32_t pieces_ahead(const struct gpu_caps *caps, const struct attention_problem *problem,
                             uint32_t rows, bool smallest) {
    const uint64_t keys = key_pieces(problem), values = value_slice(problem) / 16;
    const uint64_t piece_words = ATTENTION_PIECE_OCTETS * 4 / caps->limits.subgroup_size;
    const uint64_t room = max_u64(1, (HELD_WORDS - sum_words(caps, problem, rows)) / piece_words);
    return (uint32_t)min_u64(room, smallest ? keys + values : max_u64(keys, values));
}

static struct gpu_kernel matrix_kernel(const struct gpu_caps *caps, const struct attention_problem *problem,
                                       uint32_t rows, bool smallest) {
    return (struct gpu_kernel){
        caps->quirks & QUIRK_SLOW_UNROLLING ? &shader_attention_matrix_rolled : &shader_attention_matrix,
        ATTENTION_SUBGROUPS * caps->limits.subgroup_size,
        {MATRIX_SHAPE_CONSTANTS(caps), [ATTENTION_MASK_IN_OCTETS] = attention_mask_in_octets(problem),
         [KEY_WIDTH] = (uint32_t)problem->keys->ne[0], [VALUE_WIDTH] = (uint32_t)problem->values->ne[0],
         [SLICE] = value_slice(problem), [AHEAD] = pieces_ahead(caps, problem, rows, smallest),
         [AREA] = area_octets(problem, rows)}};
}

static struct gpu_kernel portable_kernel(const struct attention_problem *problem) {
    return (struct gpu_kernel){&shader_attention_portable,
                               ATTENTION_THREADS,
                               {[ALIGNED] = in_octets(problem->keys) && in_octets(problem->values)}};
}

// Widening follows the list, so what it leaves is in the order of the cells.
static uint32_t listed_operands(const struct attention_problem *problem) {
    if (!problem->cache_rows) {
        return problem->picks ? LISTED_PICKS : 0;
    }
    return LISTED_MASK | (attention_reads_in_place(problem->keys) ? LISTED_KEYS : 0) |
           (attention_reads_in_place(problem->values) ? LISTED_VALUES : 0);
}

uint64_t attention_count_tiles(const struct attention_problem *problem, uint64_t tokens, uint32_t rows) {
    return problem->picks ? tokens * divide_up(problem->group, rows)
                          : divide_up(tokens * problem->group, rows);
}

static uint64_t count_tiles(const struct attention_problem *problem, uint64_t tokens, uint32_t rows) {
    return attention_count_tiles(problem, tokens, rows) * (problem->heads / problem->group);
}

static uint32_t walked_cells(const struct attention_problem *problem) {
    return problem->picks ? problem->picks : problem->cells;
}

static uint64_t wanted_span(const struct attention_problem *problem, struct tiling tiling) {
    const uint64_t cells = walked_cells(problem);
    if (cells <= UNSPLIT_CELLS) {
        return cells;
    }
    if (problem->tokens <= MAX_FIXED_TOKENS) {
        return divide_up(cells,
                         max_u64(1, STREAMING_WORKGROUPS / count_tiles(problem, 1, tiling.least_rows)));
    }
    const uint64_t work = cells * count_tiles(problem, problem->tokens, tiling.most_rows) * problem->batches;
    return max_u64(divide_up(work, BALANCED_WORKGROUPS), min_u64(BALANCED_SPAN, work / BUSY_WORKGROUPS));
}

// The largest tile reads the cache least often, but is of no use while most of the device is idle.
static uint32_t choose_rows(const struct attention_problem *problem, struct tiling tiling, uint32_t splits) {
    const uint64_t all_rows = (uint64_t)(problem->picks ? 1 : problem->tokens) * problem->group;
    const uint32_t rows = (uint32_t)min_u64(tiling.most_rows, round_up(all_rows, tiling.least_rows));
    const uint64_t workgroups = count_tiles(problem, problem->tokens, rows) * problem->batches * splits;
    return workgroups >= BUSY_WORKGROUPS / 2 ? rows : tiling.least_rows;
}

static struct attention_shape tiled_shape(const struct builder *builder,
                                          const struct attention_problem *problem, struct tiling tiling) {
    const uint64_t span = min_u64(round_up(wanted_span(problem, tiling), tiling.block),
                                  attention_longest_span(builder, problem));
    struct attention_shape shape = {.splits = (uint32_t)divide_up(walked_cells(problem), span)};
    shape.span = (uint32_t)round_up(divide_up(walked_cells(problem), shape.splits), tiling.block);
    shape.rows = choose_rows(problem, tiling, shape.splits);
    return shape;
}

static void set_common_constants(const struct attention_problem *problem, struct attention_shape *shape) {
    shape->kernel.constants[ATTENTION_ROWS] = shape->rows;
    shape->kernel.constants[ATTENTION_KEY_TYPE] = attention_type_as_read(problem->keys);
    shape->kernel.constants[ATTENTION_VALUE_TYPE] = attention_type_as_read(problem->values);
    shape->kernel.constants[ATTENTION_LISTED] = listed_operands(problem);
}

// As attention_short.comp and what it includes declare them.
static uint64_t short_shared_bytes(const struct gpu_limits *limits, uint32_t threads) {
    return 8ULL * ATTENTION_SHORT_CELLS + 32ULL * threads + 12ULL * threads / limits->subgroup_size +
           ATTENTION_MAX_SPAN / 8 + 16;
}

// Each row reads its keys and values for itself, which pays only while rows and cells are few.
static const char *configure_short(const struct builder *builder, const void *described,
                                   const void *parameters, void *config) {
    (void)parameters;
    const struct attention_problem *problem = described;
    const struct gpu_limits *limits = &builder_caps(builder)->limits;
    if (!operands_in_octets(problem)) {
        return "its operands are not aligned f16x8 vectors";
    }
    if ((uint64_t)problem->tokens * problem->batches > MAX_FIXED_TOKENS ||
        problem->cells > min_u64(ATTENTION_SHORT_CELLS, attention_longest_span(builder, problem))) {
        return "there are too many tokens or cells";
    }
    uint32_t threads = (uint32_t)min_u64(MOST_SHORT_THREADS, limits->threads);
    while (short_shared_bytes(limits, threads) > limits->shared_bytes) {
        threads /= 2;
    }
    const uint32_t key_octets = (uint32_t)problem->keys->ne[0] / 8;
    struct attention_shape *shape = config;
    *shape = (struct attention_shape){
        .kernel = {&shader_attention_short,
                   threads,
                   {[KEY_OCTETS] = key_octets,
                    [VALUE_OCTETS] = (uint32_t)problem->values->ne[0] / 8,
                    [TEAM] = (uint32_t)min_u64(power_of_two_at_least(key_octets), limits->subgroup_size)}},
        .rows = 1,
        .span = problem->cells,
        .splits = 1};
    set_common_constants(problem, shape);
    return NULL;
}

static const char *configure_matrix(const struct builder *builder, const void *problem,
                                    const void *parameters, void *config) {
    (void)parameters;
    const struct gpu_caps *caps = builder_caps(builder);
    if (caps->tier != GPU_TIER_COOPMAT || caps->limits.subgroup_size < 8) {
        return "the device has no cooperative matrices on subgroups of 8 or more";
    }
    if (!operands_in_octets(problem)) {
        return "its operands are not aligned f16x8 vectors";
    }
    const struct tiling tiling = matrix_tiling(caps, problem);
    if (!tiling.most_rows) {
        return "no tile fits the shared memory and the registers";
    }
    struct attention_shape *shape = config;
    *shape = tiled_shape(builder, problem, tiling);
    shape->kernel = matrix_kernel(caps, problem, shape->rows, shape->rows == tiling.least_rows);
    set_common_constants(problem, shape);
    return NULL;
}

static const char *configure_portable(const struct builder *builder, const void *problem,
                                      const void *parameters, void *config) {
    (void)parameters;
    struct attention_shape *shape = config;
    *shape = tiled_shape(builder, problem, portable_tiling(problem));
    shape->kernel = portable_kernel(problem);
    set_common_constants(problem, shape);
    return NULL;
}

// A little more than one tile of rows, over two spans of cells. The heads share their keys.
static void self_test_case(struct variant_case *c, const void *described, void *config, void *small_problem) {
    enum {
        HEADS = 2,
        SPAN = ATTENTION_THREADS,
        CELLS = SPAN + 8,
        SHUFFLING_STEP = 7, // has no factor in common with CELLS
        MASKING_STEP = 29,  // leaves each token more than a span of picks
        CACHE_ROWS_SLOT = 5
    };
    const struct attention_problem *problem = described;
    struct attention_shape *shape = config;
    shape->span = SPAN;
    shape->splits = (uint32_t)divide_up(CELLS, SPAN);

    struct seeded_case *seeded = &c->seeded;
    const int64_t key_width = problem->keys->ne[0], tokens = shape->rows / HEADS + 1;
    const float scale = 4 / sqrtf((float)key_width); // so that the cells' weights differ widely
    struct ggml_tensor *queries = CASE_INPUT(seeded, {key_width, tokens, HEADS});
    struct ggml_tensor *keys = CASE_INPUT(seeded, {key_width, CELLS}, attention_type_as_read(problem->keys),
                                          .fill = FILL_RANDOM_BLOCKS);
    struct ggml_tensor *values =
        CASE_INPUT(seeded, {problem->values->ne[0], CELLS}, attention_type_as_read(problem->values),
                   .fill = FILL_RANDOM_BLOCKS);
    struct ggml_tensor *mask =
        CASE_INPUT(seeded, {CELLS, tokens}, GGML_TYPE_F16, .fill = FILL_MASK, .step = MASKING_STEP);
    struct ggml_tensor *result =
        ggml_flash_attn_ext(seeded->context, queries, keys, values, mask, scale, 0, 0);
    if (problem->cache_rows) {
        // The rows can be out of order only if the kernel finds both keys and values through them.
        const bool shuffles = listed_operands(problem) == (LISTED_MASK | LISTED_KEYS | LISTED_VALUES);
        result->src[CACHE_ROWS_SLOT] = CASE_INPUT(seeded, {CELLS}, GGML_TYPE_I32, .most = CELLS - 1,
                                                  .fill = FILL_CYCLE, .step = shuffles ? SHUFFLING_STEP : 1);
    }
    case_output(seeded, result);
    *(struct attention_problem *)small_problem =
        (struct attention_problem){.result = case_value(c, result),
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
                                   .picks = problem->picks ? CELLS : 0,
                                   .scale = scale};
}

static const struct variant variants[] = {
    {"attention_short", configure_short, attention_emit},
    {"attention_coopmat", configure_matrix, attention_emit},
    {"attention_portable", configure_portable, attention_emit},
};

const struct family attention_family = {.name = "attention",
                                        WITH_VARIANTS(variants),
                                        .problem_bytes = sizeof(struct attention_problem),
                                        .config_bytes = sizeof(struct attention_shape),
                                        .self_test_case = self_test_case};

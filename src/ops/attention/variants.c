// The variants of attention, and the cases that they are self-tested and timed on.
#include <math.h>

#include "cases/variant_case.h"
#include "ops/attention/attention.h"
#include "ops/table.h"

// A prompt is timed as one of two sizes, whatever its depth, so that a growing context needs no new timing.
#define MOST_SHORT_PROMPT_TOKENS 64
#define SHORT_PROMPT_TOKENS 32
#define SHORT_PROMPT_CELLS 4096
#define LONG_PROMPT_ROWS 16384
#define LONG_PROMPT_CELLS 1024
#define TIMED_HEADS 32
#define MOST_UNTIMED_PRODUCTS (1 << 24)

enum { QUERIES_SLOT, KEYS_SLOT, VALUES_SLOT, MASK_SLOT, SINKS_SLOT, CACHE_ROWS_SLOT };
enum { VALUE_TYPE, KEY_WIDTH, VALUE_WIDTH, GROUP, TOKENS, SPARSE_CELLS };

// Makes the node the case's output.
static void describe(struct variant_case *c, struct ggml_tensor *node, uint32_t sparse_cells, float scale,
                     struct attention *attention) {
    const struct ggml_tensor *keys = node->src[KEYS_SLOT];
    case_output(&c->seeded, node);
    *attention = (struct attention){.result = case_value(c, node),
                                    .queries = case_value(c, node->src[QUERIES_SLOT]),
                                    .keys = case_value(c, keys),
                                    .values = case_value(c, node->src[VALUES_SLOT]),
                                    .mask = case_value(c, node->src[MASK_SLOT]),
                                    .sinks = case_value(c, node->src[SINKS_SLOT]),
                                    .cache_rows = case_value(c, node->src[CACHE_ROWS_SLOT]),
                                    .tokens = (uint32_t)node->ne[2],
                                    .heads = (uint32_t)node->ne[1],
                                    .batches = 1,
                                    .cells = (uint32_t)keys->ne[1],
                                    .group = (uint32_t)(node->ne[1] / keys->ne[2]),
                                    .sparse_cells = sparse_cells,
                                    .scale = scale};
}

static uint32_t modes(const void *described, const void *config) {
    const struct attention *attention = described;
    return (attention->mask != NULL) | (attention->sinks != NULL) << 1 | (attention->max_bias > 0) << 2 |
           (attention->soft_cap != 0) << 3 | (((const struct attention_config *)config)->splits > 1) << 4;
}

// A cache that is converted only for its alignment must be so in the case too.
static struct ggml_tensor *cache_like(struct seeded_case *seeded, const struct value *cache, int64_t cells,
                                      enum fill fill) {
    const bool is_misaligned = ggml_is_quantized(cache->type) && !value_rows_aligned(cache, 4);
    return CASE_INPUT(seeded, {cache->ne[0], cells}, cache->type,
                      is_misaligned ? LAYOUT_MISALIGNED : LAYOUT_CONTIGUOUS, .fill = fill);
}

// A little more than one tile of rows, over one KV split or two, in the problem's modes. The heads share
// their keys. With sparse indices a tile is one token's.
static void self_test_case(struct variant_case *c, const void *described, void *config, void *small_problem) {
    enum {
        SPLIT_CELLS = ATTENTION_THREADS,
        SHUFFLING_STEP = 7, // has no factor in common with the cells
        MASKING_STEP = 29   // leaves each token more than a KV split of sparse indices
    };
    const struct attention *attention = described;
    struct attention_config *shape = config;
    const uint32_t cells = shape->splits > 1 ? SPLIT_CELLS + 8 : SPLIT_CELLS - 8;
    shape->split_cells = SPLIT_CELLS;
    shape->splits = (uint32_t)divide_up(cells, SPLIT_CELLS);

    struct seeded_case *seeded = &c->seeded;
    const int64_t key_width = attention->keys->ne[0], heads = attention->sparse_cells ? shape->rows + 1 : 2;
    const int64_t tokens = attention->sparse_cells ? 2 : shape->rows / heads + 1;
    const float tiny_peak = subnormal_scales_peak(attention->keys->type);
    // The cells' weights then differ widely.
    const float scale = 4 / sqrtf((float)key_width) / (tiny_peak > 0 ? tiny_peak : 1);
    const float max_bias = attention->mask && attention->max_bias > 0 ? 2 : 0;
    const float soft_cap = attention->soft_cap != 0 ? 2 : 0;
    struct ggml_tensor *queries = CASE_INPUT(seeded, {key_width, tokens, heads});
    struct ggml_tensor *keys = cache_like(seeded, attention->keys, cells, FILL_SUBNORMAL_SCALES);
    // Tiny values may take a kernel off its usual path, so they are drawn only if the keys do not test their
    // type.
    struct ggml_tensor *values =
        cache_like(seeded, attention->values, cells,
                   attention->values->type == keys->type ? FILL_RANDOM_BLOCKS : FILL_SUBNORMAL_SCALES);
    struct ggml_tensor *mask = attention->mask ? CASE_INPUT(seeded, {cells, tokens}, GGML_TYPE_F16,
                                                            .fill = FILL_MASK, .step = MASKING_STEP)
                                               : NULL;
    struct ggml_tensor *result =
        ggml_flash_attn_ext(seeded->context, queries, keys, values, mask, scale, max_bias, soft_cap);
    if (attention->sinks) { // each weighs about as much as all the cells
        result->src[SINKS_SLOT] = CASE_INPUT(seeded, {heads}, .least = 4, .most = 6);
    }
    if (attention->cache_rows) {
        result->src[CACHE_ROWS_SLOT] = CASE_INPUT(seeded, {cells}, GGML_TYPE_I32, .most = (float)cells - 1,
                                                  .fill = FILL_CYCLE, .step = SHUFFLING_STEP);
    }
    struct attention *small = small_problem;
    describe(c, result, attention->sparse_cells ? cells : 0, scale, small);
    small->max_bias = max_bias;
    small->soft_cap = soft_cap;
    small->key_format = attention->key_format;
    small->value_format = attention->value_format;
}

static bool tuning_key(const struct builder *builder, const void *described, struct tuning_key *key) {
    const struct attention *attention = described;
    const uint64_t key_width = attention->keys->ne[0], value_width = attention->values->ne[0];
    const uint64_t long_tokens = divide_up(LONG_PROMPT_ROWS, round_up(TIMED_HEADS, attention->group));
    *key = (struct tuning_key){
        attention_type_as_read(attention->keys),
        {[VALUE_TYPE] = attention_type_as_read(attention->values),
         [KEY_WIDTH] = key_width,
         [VALUE_WIDTH] = value_width,
         [GROUP] = attention->group,
         [TOKENS] = attention->tokens <= MOST_SHORT_PROMPT_TOKENS
                        ? SHORT_PROMPT_TOKENS
                        : max_u64(long_tokens, MOST_SHORT_PROMPT_TOKENS),
         [SPARSE_CELLS] = attention->sparse_cells
                              ? min_u64(round_up(attention->sparse_cells, 256), LONG_PROMPT_CELLS)
                              : 0}};
    return attention->tokens > MAX_FIXED_TOKENS && attention_in_vec8s(attention) &&
           value_rows(attention->result) * attention->cells * (key_width + value_width) >
               MOST_UNTIMED_PRODUCTS &&
           !(builder_caps(builder)->quirks & QUIRK_SLOW_GEMM);
}

// The mask is all zeros, so every token sees every cell.
static void tuning_case(struct variant_case *c, const struct tuning_key *key, void *problem) {
    const int64_t key_width = (int64_t)key->sizes[KEY_WIDTH], value_width = (int64_t)key->sizes[VALUE_WIDTH];
    const int64_t tokens = (int64_t)key->sizes[TOKENS], group = (int64_t)key->sizes[GROUP];
    const int64_t key_heads = (int64_t)divide_up(TIMED_HEADS, group),
                  sparse_cells = (int64_t)key->sizes[SPARSE_CELLS];
    const int64_t dense_cells = tokens == SHORT_PROMPT_TOKENS ? SHORT_PROMPT_CELLS : LONG_PROMPT_CELLS;
    const int64_t cells = sparse_cells ? sparse_cells : dense_cells;
    struct seeded_case *seeded = &c->seeded;
    struct ggml_tensor *queries = CASE_INPUT(seeded, {key_width, tokens, key_heads * group});
    struct ggml_tensor *keys = CASE_INPUT(seeded, {key_width, cells, key_heads}, key->type);
    struct ggml_tensor *values =
        CASE_INPUT(seeded, {value_width, cells, key_heads}, (enum ggml_type)key->sizes[VALUE_TYPE]);
    struct ggml_tensor *mask = CASE_INPUT(seeded, {cells, tokens}, GGML_TYPE_F16);
    describe(c, ggml_flash_attn_ext(seeded->context, queries, keys, values, mask, 1, 0, 0),
             (uint32_t)sparse_cells, 1, problem);
}

// The numbers are the most rows of a workgroup.
static const struct variant variants[] = {
    {"attention_short", attention_configure_short, attention_emit},
    {"attention_coopmat", attention_configure_matrix, attention_emit},
    {"attention_coopmat_staged_32", attention_configure_staged, attention_emit,
     &(const struct attention_staging){1}},
    {"attention_coopmat_staged_64", attention_configure_staged, attention_emit,
     &(const struct attention_staging){2}, .needs_timing = true},
    {"attention_coopmat_staged_32_subgroup64", attention_configure_staged, attention_emit,
     &(const struct attention_staging){1, 64}, .needs_timing = true},
    {"attention_tiled_f16", attention_configure_tiled, attention_emit, &(const bool){true},
     .needs_timing = true},
    {"attention_tiled", attention_configure_tiled, attention_emit, &(const bool){false},
     .needs_timing = true},
    {"attention_portable", attention_configure_portable, attention_emit},
};

// NULL if none applies.
static const struct variant *first_tiled(const struct builder *builder, const struct attention *attention) {
    for (const struct variant *variant = variants; variant < variants + COUNT_OF(variants); variant++) {
        if (variant->configure == attention_configure_tiled &&
            !variant_configure(builder, variant, attention, &(struct attention_config){0})) {
            return variant;
        }
    }
    return NULL;
}

static const struct variant *preferred(const struct builder *builder, const void *described) {
    const struct attention *attention = described;
    return builder_caps(builder)->tier == GPU_TIER_PORTABLE && attention->tokens > MAX_FIXED_TOKENS
               ? first_tiled(builder, attention)
               : NULL;
}

// Beside the matrix kernels, one of the others is enough to show up a driver that emulates matrices.
static bool is_plausible(const struct builder *builder, const struct tuning_key *key,
                         const struct variant *variant, const void *attention, const void *config) {
    (void)key, (void)config;
    return variant->configure == attention_configure_matrix ||
           variant->configure == attention_configure_staged ||
           builder_caps(builder)->tier == GPU_TIER_PORTABLE || !attention_in_f16x8s(attention) ||
           variant == first_tiled(builder, attention);
}

const struct family attention_family = {
    .name = "attention",
    WITH_VARIANTS(variants),
    .problem_bytes = sizeof(struct attention),
    .config_bytes = sizeof(struct attention_config),
    .preferred = preferred,
    .self_test_case = self_test_case,
    .modes = modes,
    .tuning_key = tuning_key,
    .size_names = {"value_type", "key_width", "value_width", "group", "tokens", "sparse_cells"},
    .tuning_case = tuning_case,
    .is_plausible = is_plausible};

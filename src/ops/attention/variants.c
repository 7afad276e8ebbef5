// The variants of attention, and how they are timed.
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

enum { VALUE_TYPE, KEY_WIDTH, VALUE_WIDTH, GROUP, TOKENS, SPARSE_CELLS };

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
    attention_describe(c, ggml_flash_attn_ext(seeded->context, queries, keys, values, mask, 1, 0, 0),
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
    {"attention_coopmat_direct", attention_configure_direct, attention_emit, .needs_timing = true},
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
           variant->configure == attention_configure_direct ||
           builder_caps(builder)->tier == GPU_TIER_PORTABLE || !attention_in_f16x8s(attention) ||
           variant == first_tiled(builder, attention);
}

const struct family attention_family = {
    .name = "attention",
    WITH_VARIANTS(variants),
    .problem_bytes = sizeof(struct attention),
    .config_bytes = sizeof(struct attention_config),
    .preferred = preferred,
    .self_test_case = attention_self_test_case,
    .modes = attention_modes,
    .tuning_key = tuning_key,
    .size_names = {"value_type", "key_width", "value_width", "group", "tokens", "sparse_cells"},
    .tuning_case = tuning_case,
    .is_plausible = is_plausible};

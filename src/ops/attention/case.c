// The cases that attention's variants are self-tested on.
#include <math.h>

#include "cases/variant_case.h"
#include "ops/attention/attention.h"
#include "ops/attention/short.h"
#include "shaders.h"

#define LAST_POSITION 100 // f32 then holds the angles to far better than the tolerance
#define NEW_ROW_STEP 37   // from one new row to the next

enum { QUERIES_SLOT, KEYS_SLOT, VALUES_SLOT, MASK_SLOT, SINKS_SLOT, CACHE_ROWS_SLOT };

static void describe(struct variant_case *c, struct ggml_tensor *node, uint32_t sparse_cells, float scale,
                     struct attention *attention) {
    const struct ggml_tensor *keys = node->src[KEYS_SLOT];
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

void attention_describe(struct variant_case *c, struct ggml_tensor *node, uint32_t sparse_cells, float scale,
                        struct attention *attention) {
    case_output(&c->seeded, node);
    describe(c, node, sparse_cells, scale, attention);
}

uint32_t attention_modes(const void *described, const void *config) {
    const struct attention *attention = described;
    const struct new_rows *rows = &attention->new_rows;
    return (attention->mask != NULL) | (attention->sinks != NULL) << 1 | (attention->max_bias > 0) << 2 |
           (attention->soft_cap != 0) << 3 | (((const struct attention_config *)config)->splits > 1) << 4 |
           (rows->query_gain != NULL) << 5 | (rows->key_gain != NULL) << 6 |
           (rows->rotation.factors != NULL) << 7 | (rows->rotation.arguments.extrapolation != 0) << 8;
}

// A cache that is converted only for its alignment must be so in the case too.
static struct ggml_tensor *cache_like(struct seeded_case *seeded, const struct value *cache, int64_t cells,
                                      int64_t heads, enum fill fill) {
    const bool is_misaligned = ggml_is_quantized(cache->type) && !value_rows_aligned(cache, 4);
    return CASE_INPUT(seeded, {cache->ne[0], cells, heads}, cache->type,
                      is_misaligned ? LAYOUT_MISALIGNED : LAYOUT_CONTIGUOUS, .fill = fill);
}

// Applies a ROPE like that of `rotation` to each of the tensors, and describes it there.
static void build_rotation(struct variant_case *c, struct ggml_tensor **heads, int count,
                           struct rotation *rotation) {
    static const int modes[] = {[ROPE_ONE_POSITION] = GGML_ROPE_TYPE_NEOX,
                                [ROPE_SECTIONS] = GGML_ROPE_TYPE_MROPE,
                                [ROPE_SECTIONS_INTERLEAVED] = GGML_ROPE_TYPE_IMROPE};
    struct seeded_case *seeded = &c->seeded;
    const rotation_arguments angles = rotation->arguments;
    const int mode = rotation->pairs_are_neighbours ? GGML_ROPE_TYPE_NORMAL : modes[rotation->position_rule];
    const int64_t per_token = rotation->position_rule == ROPE_ONE_POSITION ? 1 : GGML_MROPE_SECTIONS;
    struct ggml_tensor *positions =
        CASE_INPUT(seeded, {per_token * heads[0]->ne[2]}, GGML_TYPE_I32, .most = LAST_POSITION);
    struct ggml_tensor *factors =
        rotation->factors ? CASE_INPUT(seeded, {angles.pairs}, .least = 0.5F, .most = 4) : NULL;
    int sections[GGML_MROPE_SECTIONS];
    memcpy(sections, angles.sections, sizeof sections);
    for (int i = 0; i < count; i++) {
        heads[i] =
            ggml_rope_multi(seeded->context, heads[i], positions, factors, 2 * (int)angles.pairs, sections,
                            mode, 4096, 10000, 0.5F, angles.extrapolation != 0 ? 1 : 0, 1, 32, 1);
        if (angles.offset) {
            heads[i]->op_params[ROTATION_OFFSET_WORD] = (int32_t)angles.offset;
        }
    }
    struct value result = value_packed(GGML_TYPE_F32, heads[0]->ne, 0);
    struct node node = {OP_ROPE, &result, {NULL, case_value(c, positions), case_value(c, factors)}};
    memcpy(node.words, heads[0]->op_params, sizeof node.words);
    rotation_read(&c->builder, &node, rotation);
}

static struct ggml_tensor *build_norm(struct variant_case *c, struct ggml_tensor *heads, float epsilon,
                                      const struct value **gain) {
    struct ggml_tensor *norm = ggml_rms_norm(c->seeded.context, heads, epsilon);
    struct ggml_tensor *factors =
        *gain ? CASE_INPUT(&c->seeded, {heads->ne[0]}, .least = 0.25F, .most = 1) : NULL;
    *gain = case_value(c, factors);
    return factors ? ggml_mul(c->seeded.context, norm, factors) : norm;
}

// Writes `made`, which comes from `source`, to a new cache, and returns the view that attention reads. The
// rows that are written are outputs too.
static struct ggml_tensor *build_cache(struct variant_case *c, struct ggml_tensor *source,
                                       struct ggml_tensor *made, int64_t cells, struct cache_write *write) {
    struct ggml_context *context = c->seeded.context;
    const int64_t *ne = source->ne, row = ne[0] * ne[1];
    struct ggml_tensor *indices =
        CASE_INPUT(&c->seeded, {ne[2]}, write->indices->type, .most = (float)cells - 1, .fill = FILL_CYCLE,
                   .step = NEW_ROW_STEP);
    struct ggml_tensor *cache = ggml_set_rows(context, CASE_INPUT(&c->seeded, {row, cells}, GGML_TYPE_F16),
                                              ggml_reshape_2d(context, made, row, ne[2]), indices);
    for (int64_t token = 0; token < ne[2]; token++) {
        case_output(&c->seeded, ggml_view_1d(context, cache, row, token * NEW_ROW_STEP * cache->nb[1]));
    }
    *write = (struct cache_write){*case_value(c, ggml_reshape_2d(context, source, row, ne[2])),
                                  case_value(c, cache), case_value(c, indices)};
    return ggml_view_3d(context, cache, ne[0], cells, ne[1], cache->nb[1], ne[0] * cache->nb[0], 0);
}

// Fills in the queries, the keys and the values, and returns the source of the queries.
static struct ggml_tensor *build_new_rows(struct variant_case *c, const int64_t query_ne[3],
                                          int64_t key_heads, int64_t cells, struct new_rows *rows,
                                          struct ggml_tensor *operands[3]) {
    struct seeded_case *seeded = &c->seeded;
    const int64_t width = query_ne[0], tokens = query_ne[1];
    struct ggml_tensor *queries = CASE_INPUT(seeded, {width, query_ne[2], tokens});
    struct ggml_tensor *keys = CASE_INPUT(seeded, {width, key_heads, tokens});
    struct ggml_tensor *values = CASE_INPUT(seeded, {width, key_heads, tokens});
    struct ggml_tensor *made[2] = {queries, keys};
    rows->epsilon = 0.125F;
    rows->query_scale = 0.75F;
    if (rows->has_norm) {
        made[0] = build_norm(c, queries, rows->epsilon, &rows->query_gain);
        made[1] = build_norm(c, keys, rows->epsilon, &rows->key_gain);
    }
    if (rows->rotation.arguments.pairs) {
        build_rotation(c, made, 2, &rows->rotation);
    }
    operands[QUERIES_SLOT] =
        ggml_permute(seeded->context, ggml_scale(seeded->context, made[0], rows->query_scale), 0, 2, 1, 3);
    operands[KEYS_SLOT] = build_cache(c, keys, made[1], cells, &rows->keys);
    operands[VALUES_SLOT] = build_cache(c, values, values, cells, &rows->values);
    return ggml_permute(seeded->context, queries, 0, 2, 1, 3);
}

// The short kernel is built for the heads that share their keys and their values.
static int64_t count_short_heads(const struct attention *attention) {
    const int64_t key_heads = attention->keys->ne[2];
    return key_heads == attention->values->ne[2] && key_heads > 2 ? attention->heads / key_heads * 2
                                                                  : attention->heads;
}

// A little more than one tile of rows, over one KV split or two, in the problem's modes. The heads share
// their keys, but for the short kernel. With sparse indices a tile is one token's.
void attention_self_test_case(struct variant_case *c, const void *described, void *config,
                              void *small_problem) {
    enum {
        SPLIT_CELLS = ATTENTION_THREADS,
        SHUFFLING_STEP = 7, // has no factor in common with the cells
        MASKING_STEP = 29   // leaves each token more than a KV split of sparse indices
    };
    const struct attention *attention = described;
    struct attention_config *shape = config;
    const bool is_short = shape->kernel.shader == &shader_attention_short;
    shape->split_cells = is_short ? shape->kernel.constants[SHORT_SPLIT_CELLS_CONSTANT] : SPLIT_CELLS;
    const uint32_t cells = shape->splits > 1 ? shape->split_cells + 8 : shape->split_cells - 8;
    shape->splits = (uint32_t)divide_up(cells, shape->split_cells);

    struct seeded_case *seeded = &c->seeded;
    const int64_t key_width = attention->keys->ne[0];
    const int64_t heads = is_short                  ? count_short_heads(attention)
                          : attention->sparse_cells ? shape->rows + 1
                                                    : 2;
    const int64_t tokens = is_short ? (int64_t)min_u64((uint64_t)attention->tokens * attention->batches, 2)
                           : attention->sparse_cells ? 2
                                                     : shape->rows / heads + 1;
    const int64_t key_heads = is_short ? heads * attention->keys->ne[2] / attention->heads : 1,
                  value_heads = is_short ? heads * attention->values->ne[2] / attention->heads : 1;
    const float tiny_peak = subnormal_scales_peak(attention->keys->type);
    // The cells' weights then differ widely.
    const float scale = 4 / sqrtf((float)key_width) / (tiny_peak > 0 ? tiny_peak : 1);
    const float max_bias = attention->mask && attention->max_bias > 0 ? 2 : 0;
    const float soft_cap = attention->soft_cap != 0 ? 2 : 0;
    struct new_rows new_rows = attention->new_rows;
    struct ggml_tensor *operands[3], *queries = NULL;
    if (new_rows.keys.cache) {
        queries =
            build_new_rows(c, (int64_t[]){key_width, tokens, heads}, key_heads, cells, &new_rows, operands);
    } else {
        queries = operands[QUERIES_SLOT] = CASE_INPUT(seeded, {key_width, tokens, heads});
        operands[KEYS_SLOT] = cache_like(seeded, attention->keys, cells, key_heads, FILL_SUBNORMAL_SCALES);
        // Tiny values may take a kernel off its usual path, so they are drawn only if the keys do not test
        // their type.
        operands[VALUES_SLOT] = cache_like(
            seeded, attention->values, cells, value_heads,
            attention->values->type == attention->keys->type ? FILL_RANDOM_BLOCKS : FILL_SUBNORMAL_SCALES);
    }
    struct ggml_tensor *mask = attention->mask ? CASE_INPUT(seeded, {cells, tokens}, GGML_TYPE_F16,
                                                            .fill = FILL_MASK, .step = MASKING_STEP)
                                               : NULL;
    struct ggml_tensor *result =
        ggml_flash_attn_ext(seeded->context, operands[QUERIES_SLOT], operands[KEYS_SLOT],
                            operands[VALUES_SLOT], mask, scale, max_bias, soft_cap);
    if (attention->sinks) { // each weighs about as much as all the cells
        result->src[SINKS_SLOT] = CASE_INPUT(seeded, {heads}, .least = 4, .most = 6);
    }
    if (attention->cache_rows) {
        result->src[CACHE_ROWS_SLOT] = CASE_INPUT(seeded, {cells}, GGML_TYPE_I32, .most = (float)cells - 1,
                                                  .fill = FILL_CYCLE, .step = SHUFFLING_STEP);
    }
    struct attention *small = small_problem;
    describe(c, result, attention->sparse_cells ? cells : 0, scale, small);
    small->result_rotation = attention->result_rotation;
    if (small->result_rotation.arguments.pairs) { // the kernel sees the direction only in its table
        build_rotation(c, &result, 1, &small->result_rotation);
        small->result = case_value(c, result);
    }
    case_output(seeded, result);
    small->queries = case_value(c, queries);
    small->new_rows = new_rows;
    small->max_bias = max_bias;
    small->soft_cap = soft_cap;
    small->key_format = attention->key_format;
    small->value_format = attention->value_format;
}

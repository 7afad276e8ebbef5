// Reads and checks a FLASH_ATTN_EXT node.
#include "ops/attention/attention.h"
#include "kernel/element.h"
#include "ops/table.h"

enum { WORD_SCALE, WORD_MAX_BIAS, WORD_SOFT_CAP, HINT_PRECISION, HINT_MOST_LIVE_CELLS };

static bool check_rows(struct builder *builder, const struct value *value, const char *role) {
    return (!value_is_empty(value) && value->nb[0] == ggml_type_size(value->type)) ||
           builder_decline(builder, "the rows of %s are empty or not packed", role);
}

static bool check_cache(struct builder *builder, const struct attention *attention, const struct value *cache,
                        int64_t widest, const char *role) {
    if (!cache) {
        return builder_decline(builder, "%s are missing", role);
    }
    if (!element_is_float(cache->type) && ggml_blck_size(cache->type) == 1) {
        return builder_decline(builder, "%s of type %s are not implemented", role,
                               ggml_type_name(cache->type));
    }
    if (cache->ne[0] > widest) {
        return builder_decline(builder, "%s are wider than %d", role, (int)widest);
    }
    return check_rows(builder, cache, role) &&
           ((attention->heads % cache->ne[2] == 0 &&
             cache->ne[3] == (attention->cache_rows ? 1 : attention->batches)) ||
            builder_decline(builder, "the heads or batches of %s do not match the queries", role));
}

static bool find_format(struct builder *builder, const struct value *cache, struct format *format) {
    return element_is_float(cache->type) || weights_format(builder, cache, format);
}

static bool check_shapes(struct builder *builder, const struct attention *attention) {
    const struct value *queries = attention->queries, *keys = attention->keys, *values = attention->values;
    return (queries->ne[0] == keys->ne[0] && queries->ne[1] == attention->tokens &&
            queries->ne[2] == attention->heads && queries->ne[3] == attention->batches &&
            keys->ne[1] == values->ne[1] && values->ne[0] == attention->result->ne[0] &&
            value_is_contiguous(attention->result)) ||
           builder_decline(builder, "the queries, keys, values and result do not match");
}

static bool check_cache_rows(struct builder *builder, const struct attention *attention) {
    const struct value *list = attention->cache_rows;
    return builder_require_type(builder, list, GGML_TYPE_I32, "the list of cache rows") &&
           ((value_is_contiguous(list) && !value_is_empty(list) && value_rows(list) == attention->batches) ||
            builder_decline(builder, "the list of cache rows is not one packed row for each batch"));
}

static bool check_mask(struct builder *builder, const struct attention *attention) {
    const struct value *mask = attention->mask;
    return builder_require_type(builder, mask, GGML_TYPE_F16, "the mask") &&
           check_rows(builder, mask, "the mask") &&
           ((mask->ne[0] >= attention->cells && mask->ne[1] >= attention->tokens) ||
            builder_decline(builder, "the mask does not cover the cells and tokens"));
}

static bool check_sinks(struct builder *builder, const struct attention *attention) {
    return builder_require_type(builder, attention->sinks, GGML_TYPE_F32, "the sinks") &&
           ((attention->sinks->ne[0] == attention->heads && value_is_contiguous(attention->sinks)) ||
            builder_decline(builder, "the sinks are not one packed value for each head"));
}

static uint32_t heads_sharing_all(const struct attention *attention) {
    const bool mask_is_shared = !attention->mask || attention->mask->ne[2] == 1;
    return mask_is_shared && attention->keys->ne[2] == attention->values->ne[2]
               ? (uint32_t)(attention->heads / attention->keys->ne[2])
               : 1;
}

bool attention_read(struct builder *builder, struct node *node, struct attention *attention) {
    const struct value *result = node->result;
    *attention = (struct attention){.result = result,
                                    .queries = node_source(node, 0),
                                    .keys = node_source(node, 1),
                                    .values = node_source(node, 2),
                                    .mask = node_source(node, 3),
                                    .sinks = node_source(node, 4),
                                    .cache_rows = node_source(node, 5),
                                    .heads = (uint32_t)result->ne[1],
                                    .tokens = (uint32_t)result->ne[2],
                                    .batches = (uint32_t)result->ne[3],
                                    .scale = node_float(node, WORD_SCALE),
                                    .max_bias = node_float(node, WORD_MAX_BIAS),
                                    .soft_cap = node_float(node, WORD_SOFT_CAP)};
    node_ignore_hint(node, HINT_PRECISION);
    const int32_t sparse_cells = node_word(node, HINT_MOST_LIVE_CELLS);
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_type(builder, attention->queries, GGML_TYPE_F32, "the query") ||
        !check_rows(builder, attention->queries, "the queries") ||
        !check_cache(builder, attention, attention->keys, ATTENTION_MAX_KEY_WIDTH, "the keys") ||
        !check_cache(builder, attention, attention->values, ATTENTION_MAX_VALUE_WIDTH, "the values") ||
        !find_format(builder, attention->keys, &attention->key_format) ||
        !find_format(builder, attention->values, &attention->value_format) ||
        !check_shapes(builder, attention) ||
        (attention->cache_rows && !check_cache_rows(builder, attention))) {
        return false;
    }
    attention->cells =
        (uint32_t)(attention->cache_rows ? attention->cache_rows->ne[0] : attention->keys->ne[1]);
    if ((attention->mask && !check_mask(builder, attention)) ||
        (attention->sinks && !check_sinks(builder, attention))) {
        return false;
    }
    attention->group = heads_sharing_all(attention);
    attention->sparse_cells =
        attention_suits_sparse_indices(attention, sparse_cells) ? (uint32_t)sparse_cells : 0;
    return true;
}

bool lower_attention(struct builder *builder, struct node *node) {
    struct attention attention;
    return attention_read(builder, node, &attention) &&
           variant_lower(builder, &attention_family, &attention, &(struct attention_config){0});
}

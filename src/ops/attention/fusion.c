// Attention for a few tokens together with their norms, their ROPE and their writes to the KV cache (struct
// new_rows), and with the ROPE_BACK of its result.
#include "kernel/match.h"
#include "ops/attention/attention.h"
#include "ops/table.h"

static uint64_t count_rows(const struct attention *attention) {
    return (uint64_t)attention->tokens * attention->batches;
}

static bool can_load_pairs(const struct value *value) {
    return value->type == GGML_TYPE_F32 && value_rows_aligned(value, 8) && value_bytes(value) <= UINT32_MAX;
}

// Whether each cell of the view is a whole row of the cache.
static bool views_rows(const struct value *view, const struct value *cache) {
    const uint64_t stride = cache->nb[1];
    return cache->type == GGML_TYPE_F16 && value_is_matrix(cache) && value_is_contiguous(cache) &&
           view->ne[0] * view->ne[2] == cache->ne[0] && view->nb[1] == stride &&
           (view->ne[2] == 1 || view->nb[2] == view->ne[0] * view->nb[0]) &&
           (view->offset - cache->offset) % stride == 0 && (view->ne[3] == 1 || view->nb[3] % stride == 0);
}

// Takes the SET_ROWS behind `view`, if it writes one row of the cache for each token.
static bool take_write(struct builder *builder, const struct attention *attention, const struct value *view,
                       struct cache_write *write) {
    struct node *node = match_take_result(builder, viewed_producer_of(view, OP_SET_ROWS));
    if (!node) {
        return false;
    }
    const struct value *rows = node_source(node, 0), *indices = node_source(node, 1);
    node_source(node, 2); // the cache, of which the result is a view
    *write = (struct cache_write){*rows, node->result, indices};
    return views_rows(view, node->result) && value_is_matrix(rows) &&
           (uint64_t)rows->ne[1] == count_rows(attention) && value_is_vector(indices) &&
           value_is_contiguous(indices) && (indices->type == GGML_TYPE_I32 || indices->type == GGML_TYPE_I64);
}

static bool have_one_place(const struct attention *attention) {
    const struct value *keys = attention->keys, *values = attention->values;
    const struct new_rows *rows = &attention->new_rows;
    return same_shape(keys, values) && (keys->ne[3] == 1 || keys->nb[3] == values->nb[3]) &&
           same_shape(rows->keys.cache, rows->values.cache) &&
           keys->offset - rows->keys.cache->offset == values->offset - rows->values.cache->offset &&
           rows->keys.indices->type == rows->values.indices->type &&
           rows->keys.cache->storage != rows->values.cache->storage;
}

// `value` is a view of all of the chain's result, which is packed [width, heads, rows].
static bool take_heads(struct builder *builder, const struct value *value, int64_t width,
                       struct rotated_heads *heads) {
    struct node *scale = viewed_producer_of(value, OP_SCALE);
    struct node *last = match_take(builder, scale ? scale : viewed_producer_of(value, OP_ROPE));
    return last && last->result->ne[0] == width && last->result->ne[3] == 1 &&
           value_is_contiguous(last->result) && value->offset == last->result->offset &&
           value_elements(value) == value_elements(last->result) &&
           rotated_heads_take(builder, last, true, heads) && can_load_pairs(&heads->norm.source) &&
           (!heads->norm.gain || can_load_pairs(heads->norm.gain));
}

// The queries as attention has them, if they come from packed heads.
static struct value permute_heads(const struct attention *attention, const struct value *heads) {
    struct value queries = value_laid_over(attention->queries, heads);
    queries.nb[1] = heads->nb[2];
    queries.nb[2] = heads->nb[1];
    queries.nb[3] = heads->nb[2] * attention->tokens;
    return queries;
}

static bool has_strides_of(const struct value *value, const struct value *other) {
    bool same = true;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        same &= value->ne[dim] == 1 || value->nb[dim] == other->nb[dim];
    }
    return same;
}

// Queries and keys must be turned and normalised alike. `queries` gets the former's source.
static bool take_rotations(struct builder *builder, struct attention *attention, struct value *queries) {
    struct new_rows *rows = &attention->new_rows;
    const int64_t width = attention->keys->ne[0];
    struct rotated_heads query, key;
    if (!take_heads(builder, attention->queries, width, &query) || !value_is_contiguous(&rows->keys.source) ||
        !take_heads(builder, &rows->keys.source, width, &key)) {
        return false;
    }
    const struct value packed = value_packed(GGML_TYPE_F32, query.norm.source.ne, 0);
    const struct value expected = permute_heads(attention, &packed), *keys = &key.norm.source;
    const rotation_arguments *angles = &key.rotation.arguments;
    *queries = permute_heads(attention, &query.norm.source);
    rows->keys.source = value_laid_over(&rows->keys.source, keys);
    rows->keys.source.nb[1] = keys->nb[2];
    rows->keys.source.nb[2] = rows->keys.source.nb[3] = keys->nb[2] * count_rows(attention);
    *rows = (struct new_rows){rows->keys,      rows->values,  key.rotation,     key.has_norm,
                              query.norm.gain, key.norm.gain, key.norm.epsilon, query.scale};
    return has_strides_of(attention->queries, &expected) && angles->tokens == count_rows(attention) &&
           rotations_are_equal(&query.rotation, &key.rotation) && angles->pairs > 0 &&
           angles->pairs % 2 == 0 && angles->offset % 4 == 0 && query.has_norm == key.has_norm &&
           query.norm.epsilon == key.norm.epsilon && !key.has_scale &&
           key.rotation.position_rule != ROPE_SECTIONS_RESTARTING &&
           (keys->ne[1] == 1 || keys->nb[1] == (uint64_t)width * sizeof(float));
}

// `queries` holds the queries' source, if their rotation is taken.
static bool take_new_rows(struct builder *builder, struct attention *attention, struct value *queries) {
    struct new_rows *rows = &attention->new_rows;
    if (attention->cache_rows || !take_write(builder, attention, attention->keys, &rows->keys) ||
        !take_write(builder, attention, attention->values, &rows->values) || !have_one_place(attention) ||
        !can_load_pairs(&rows->keys.source) || !can_load_pairs(&rows->values.source)) {
        return false;
    }
    rows->query_scale = 1;
    const struct mark mark = match_mark(builder);
    struct attention rotated = *attention;
    if (match_commit(builder, &mark, take_rotations(builder, &rotated, queries))) {
        *attention = rotated;
        attention->queries = queries;
    }
    return !match_holds(builder, rows->values.source.producer);
}

// DeepSeek-V4's values are its rotated keys, so it turns the result back.
static bool take_attention_of(struct builder *builder, struct node *rope, struct attention *attention) {
    const struct value *source = node_source(rope, 0), *result = rope->result;
    struct node *node = match_take(builder, reshaped_producer_of(source, OP_FLASH_ATTN_EXT));
    struct rotation *rotation = &attention->result_rotation;
    return node && attention_read(builder, node, attention) && rotation_read(builder, rope, rotation) &&
           rotation->pairs_are_neighbours && rotation->arguments.pairs > 0 && result->type == GGML_TYPE_F32 &&
           value_is_contiguous(source) && value_is_contiguous(result) && value_rows_aligned(result, 16) &&
           result->ne[0] == node->result->ne[0] && result->ne[1] == node->result->ne[1] && result->ne[3] == 1;
}

// The root is the attention, or the ROPE_BACK of its result.
bool fuse_attention(struct builder *builder, struct node *root) {
    struct attention attention;
    if (!(root->op == OP_ROPE_BACK ? take_attention_of : attention_read)(builder, root, &attention) ||
        count_rows(&attention) > MAX_FIXED_TOKENS) {
        return false;
    }
    const struct value result = value_laid_over(attention.result, root->result);
    attention.result = &result;
    const struct mark mark = match_mark(builder);
    struct attention with_rows = attention;
    struct value queries;
    if (match_commit(builder, &mark, take_new_rows(builder, &with_rows, &queries))) {
        attention = with_rows;
    }
    return attention_is_fused(&attention) &&
           variant_lower(builder, &attention_family, &attention, &(struct attention_config){0});
}

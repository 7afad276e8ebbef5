// How the kernels can read attention's operands.
#include "kernel/element.h"
#include "kernel/types.h"
#include "ops/attention/attention.h"

// A few tokens spread this many cells over the device at a block for each workgroup, which sparse indices
// cannot beat.
#define SPREAD_CELLS 4096
// Rows of a tile on most devices.
#define USUAL_TILE_ROWS 16

_Static_assert(CACHE_Q4_0 == GGML_TYPE_Q4_0 && CACHE_Q8_0 == GGML_TYPE_Q8_0, "cache types are ggml's");

bool attention_reads_in_place(const struct value *cache) {
    if (cache->type == GGML_TYPE_Q8_0 || cache->type == GGML_TYPE_Q4_0) {
        return type_is_as_listed(cache->type) && cache->ne[0] % 64 == 0 && value_rows_aligned(cache, 4);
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

static bool has_f16_range(const struct value *cache) {
    return cache->type != GGML_TYPE_F32 && cache->type != GGML_TYPE_BF16;
}

bool attention_caches_in_vec8s(const struct attention *attention) {
    return in_vec8s(attention->keys) && in_vec8s(attention->values);
}

bool attention_in_vec8s(const struct attention *attention) {
    return attention_caches_in_vec8s(attention) && in_vec8s(attention->queries) &&
           in_vec8s(attention->result);
}

bool attention_in_f16x8s(const struct attention *attention) {
    return attention_in_vec8s(attention) && has_f16_range(attention->keys) &&
           has_f16_range(attention->values);
}

// Conversion follows the list, so what it leaves is in the order of the cells.
uint32_t attention_listed_operands(const struct attention *attention) {
    if (!attention->cache_rows) {
        return attention->sparse_cells ? LISTED_SPARSE : 0;
    }
    return LISTED_MASK | (attention_reads_in_place(attention->keys) ? LISTED_KEYS : 0) |
           (attention_reads_in_place(attention->values) ? LISTED_VALUES : 0);
}

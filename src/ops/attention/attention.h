// A checked FLASH_ATTN_EXT node, and the configuration of a variant that computes it.
#pragma once

#include "kernel/weights.h"
#include "ops/attention/arguments.h"

#define ATTENTION_MAX_KEY_WIDTH (ATTENTION_QUERY_FLOATS / 4)
#define ATTENTION_MAX_VALUE_WIDTH (4LL * ATTENTION_THREADS)

struct attention {
    const struct value *result, *queries, *keys, *values;
    const struct value *mask, *sinks, *cache_rows; // each may be NULL
    struct format key_format, value_format;        // of those that are converted
    uint32_t tokens, heads, batches, cells;
    uint32_t group;        // query heads that share their keys, values and mask
    uint32_t sparse_cells; // the most cells that a token is said to see; 0 to walk all the cells
    float scale, max_bias, soft_cap;
};

// A variant's configuration.
struct attention_config {
    struct gpu_kernel kernel;
    uint32_t rows;                // of a workgroup
    uint32_t split_cells, splits; // cells of a workgroup, and how many KV splits cover them all
};

// Whether the kernels read these keys or values where they lie. Any others are first converted to f16.
bool attention_reads_in_place(const struct value *cache);
enum ggml_type attention_type_as_read(const struct value *cache);

bool attention_mask_in_f16x8(const struct attention *attention);
// The workgroups that `tokens` tokens take for one group of heads and one KV split.
uint64_t attention_count_tiles(const struct attention *attention, uint64_t tokens, uint32_t rows);
// Whether it pays to list each token's cells first, if no token has more than `sparse_cells` of them.
bool attention_suits_sparse_indices(const struct attention *attention, int32_t sparse_cells);

// emit.c
// The most cells whose converted keys and values fit their scratch, as a multiple of ATTENTION_THREADS.
uint32_t attention_longest_split(const struct builder *builder, const struct attention *attention);
// The emitter of every variant.
void attention_emit(struct builder *builder, const void *described, const void *config);

// A checked FLASH_ATTN_EXT node, and the configuration of a variant that computes it.
#pragma once

#include "kernel/rotation.h"
#include "kernel/variant.h"
#include "kernel/weights.h"
#include "ops/attention/arguments.h"

#define ATTENTION_MAX_KEY_WIDTH (ATTENTION_QUERY_FLOATS / 4)
#define ATTENTION_MAX_VALUE_WIDTH (4LL * ATTENTION_THREADS)

// A SET_ROWS into the f16 cache of which the keys or the values are a view.
struct cache_write {
    struct value source;                 // f32 [heads x width, tokens of all batches]
    const struct value *cache, *indices; // the cache is NULL without a write
};

// The nodes that the short kernel can compute before it attends:
//   queries = query_scale * ROPE(RMS_NORM(queries) * query_gain)
//   SET_ROWS(key cache, ROPE(RMS_NORM(keys) * key_gain)), SET_ROWS(value cache, values)
// The writes come together. The rotation, the norm and the gains are optional.
struct new_rows {
    struct cache_write keys, values;
    struct rotation rotation; // of no pairs if there is none
    bool has_norm;
    const struct value *query_gain, *key_gain;
    float epsilon, query_scale;
};

struct attention {
    const struct value *result, *queries, *keys, *values;
    const struct value *mask, *sinks, *cache_rows; // each may be NULL
    struct format key_format, value_format;        // of those that are converted
    uint32_t tokens, heads, batches, cells;
    uint32_t group;        // query heads that share their keys, values and mask
    uint32_t sparse_cells; // the most cells that a token is said to see; 0 to walk all the cells
    float scale, max_bias, soft_cap;
    struct new_rows new_rows;
    struct rotation result_rotation; // of neighbouring pairs, by a ROPE_BACK; of no pairs if there is none
};

#define ONLY_SHORT_IS_FUSED "only the short kernel computes other nodes"

static inline bool attention_is_fused(const struct attention *attention) {
    return attention->new_rows.keys.cache || attention->result_rotation.arguments.pairs;
}

// A variant's configuration.
struct attention_config {
    struct gpu_kernel kernel;
    uint32_t rows;                // of a workgroup
    uint32_t column_groups;       // workgroups that share out the columns of those rows
    uint32_t split_cells, splits; // cells of a workgroup, and how many KV splits cover them all
};

// A kernel's tile is a multiple of `least_rows`, and its KV split a multiple of `block`.
struct attention_tiling {
    uint32_t least_rows, most_rows, block;
};

// The parameters of a staged variant.
struct attention_staging {
    uint32_t passes;        // rows for every eight threads
    uint32_t subgroup_size; // 0 for the device's default
};

// attention.c: reads and checks a node.
bool attention_read(struct builder *builder, struct node *node, struct attention *attention);

// case.c
// Makes the node the case's output.
void attention_describe(struct variant_case *c, struct ggml_tensor *node, uint32_t sparse_cells, float scale,
                        struct attention *attention);
void attention_self_test_case(struct variant_case *c, const void *described, void *config,
                              void *small_problem);
uint32_t attention_modes(const void *described, const void *config);

// operands.c
// Whether the kernels read these keys or values where they lie. Any others are first converted to f16.
bool attention_reads_in_place(const struct value *cache);
enum ggml_type attention_type_as_read(const struct value *cache);

// Whether rows are whole, aligned vectors of eight: of the caches; of the queries and the result too; and
// with caches that f16 can hold.
bool attention_caches_in_vec8s(const struct attention *attention);
bool attention_in_vec8s(const struct attention *attention);
bool attention_in_f16x8s(const struct attention *attention);
bool attention_mask_in_f16x8(const struct attention *attention);
// The LISTED_ bits.
uint32_t attention_listed_operands(const struct attention *attention);
// Whether it pays to list each token's cells first, if no token has more than `sparse_cells` of them.
bool attention_suits_sparse_indices(const struct attention *attention, int32_t sparse_cells);

// tiling.c
// The tiles that `tokens` tokens take for one group of heads.
uint64_t attention_count_tiles(const struct attention *attention, uint64_t tokens, uint32_t rows);
// All of a configuration but its kernel.
struct attention_config attention_shape(const struct builder *builder, const struct attention *attention,
                                        struct attention_tiling tiling);
// Sets the constants that every kernel has.
void attention_set_constants(const struct attention *attention, struct attention_config *shape);
// For the kernels of columns.glsl: the registers of a thread that may hold sums; the columns that a workgroup
// takes if eight threads have that many for a row; and all their common constants.
uint32_t attention_sum_words(const struct gpu_caps *caps, const struct gpu_kernel *kernel);
uint32_t attention_columns(const struct attention *attention, uint32_t sum_words);
void attention_set_columns(const struct attention *attention, uint32_t columns,
                           struct attention_config *shape);

// matrix.c: NULL, or why no kernel on cooperative matrices applies.
const char *attention_matrix_obstacle(const struct gpu_caps *caps, const struct attention *attention);

// direct.c, matrix.c, portable.c and short.c: the variants' `configure`. The tiled one's parameter is a bool:
// whether it is packed.
const char *attention_configure_direct(const struct builder *builder, const void *described,
                                       const void *parameters, void *config);
const char *attention_configure_matrix(const struct builder *builder, const void *described,
                                       const void *parameters, void *config);
const char *attention_configure_staged(const struct builder *builder, const void *described,
                                       const void *parameters, void *config);
const char *attention_configure_short(const struct builder *builder, const void *described,
                                      const void *parameters, void *config);
const char *attention_configure_tiled(const struct builder *builder, const void *described,
                                      const void *parameters, void *config);
const char *attention_configure_portable(const struct builder *builder, const void *described,
                                         const void *parameters, void *config);

// short.c: emits a dispatch of the short kernel, given that of any other with its operands bound. The tables
// are those of the new rows' rotation and of the result's.
void attention_emit_short(struct builder *builder, const struct attention *attention,
                          struct dispatch dispatch, uint32_t batches, struct range table,
                          struct range result_table);

// emit.c
// The most cells whose converted keys and values fit their scratch, as a multiple of ATTENTION_THREADS.
uint32_t attention_longest_split(const struct builder *builder, const struct attention *attention);
// Whether the partial results of MAX_FIXED_TOKENS tokens fit their scratch.
bool attention_batch_is_one_part(const struct builder *builder, const struct attention *attention,
                                 uint32_t splits);
// The emitter of every variant.
void attention_emit(struct builder *builder, const void *described, const void *config);

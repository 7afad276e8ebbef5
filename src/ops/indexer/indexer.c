// LIGHTNING_INDEXER.
#include <stdio.h>

#include "ops/indexer/problem.h"
#include "ops/table.h"
#include "select/tuning.h"
#include "shaders.h"

// Bounds the time of one workgroup. A dispatch is cut between workgroups.
#define MOST_QUERY_ELEMENTS (1 << 17)
#define MOST_MATRIX_DEPTH 128
// Beyond these, time grows in proportion for every shape.
#define MOST_MEASURED_TOKENS 512
#define MOST_MEASURED_SCORES (1 << 21)

// Workgroups of the matrix kernel. All of them give the same bits.
static const struct matrix_shape {
    uint32_t subgroups, cell_tiles;
} shapes[] = {{4, 2}, {4, 1}, {4, 4}, {8, 2}, {8, 4}};

static uint32_t fold_within(const struct indexer *indexer, uint32_t columns) {
    return min_u64(power_of_two_at_least(indexer->arguments.heads), columns);
}

static struct indexer_method method_of(const struct indexer *indexer, struct gpu_kernel kernel, uint32_t fold,
                                       uint32_t block_columns, uint32_t block_cells) {
    kernel.constants[3] = fold;
    kernel.constants[4] = indexer->wide_queries;
    kernel.constants[WIDE_ROWS_CONSTANT] = indexer->wide_keys;
    return (struct indexer_method){kernel, block_columns / fold, block_cells};
}

void indexer_emit(struct builder *builder, const struct indexer *indexer,
                  const struct indexer_method *method) {
    const indexer_arguments *sizes = &indexer->arguments;
    const struct dispatch dispatch = {
        .kernel = method->kernel,
        .grid = {divide_up(sizes->tokens, method->block_tokens), divide_up(sizes->cells, method->block_cells),
                 indexer->sequences},
        WITH_ARGUMENTS(indexer->arguments),
        .reads = {indexer->queries, indexer->keys, indexer->weights, indexer->mask},
        .writes = {indexer->result},
        .flops = 2ULL * sizes->depth * sizes->heads * sizes->cells * sizes->tokens * indexer->sequences};
    builder_emit(builder, &dispatch);
}

// As indexer_matrix.comp declares it.
static uint64_t shared_bytes(struct gpu_matrix_shape tile, uint64_t depth, struct matrix_shape shape) {
    const uint64_t cells = (uint64_t)shape.cell_tiles * tile.m, line = depth / 8 + 1;
    const uint64_t area = max_u64(tile.m * line, tile.n * (cells / 4 + 1));
    return 16 * max_u64(shape.subgroups * area, 2 * line * tile.n) +
           4 * (2ULL * tile.n + shape.subgroups * cells);
}

static bool emit_matrix(struct builder *builder, const struct indexer *indexer, struct matrix_shape shape) {
    const struct gpu_caps *caps = builder_caps(builder);
    const uint32_t depth = indexer->arguments.depth, threads = shape.subgroups * caps->limits.subgroup_size;
    if (threads > caps->limits.threads || threads < caps->matrix.n ||
        shared_bytes(caps->matrix, depth, shape) > caps->limits.shared_bytes) {
        return false;
    }
    const struct gpu_kernel kernel = {&shader_indexer_matrix[indexer->format.index],
                                      threads,
                                      {MATRIX_SHAPE_CONSTANTS(caps), [5] = depth, shape.cell_tiles}};
    // With few tokens, a token's heads lie side by side in a tile.
    const uint32_t fold =
        indexer->arguments.tokens <= MAX_FIXED_TOKENS ? fold_within(indexer, caps->matrix.n) : 1;
    const struct indexer_method method =
        method_of(indexer, kernel, fold, caps->matrix.n, shape.subgroups * shape.cell_tiles * caps->matrix.m);
    if (!indexer_is_trusted(builder, indexer, &method)) {
        return false;
    }
    indexer_emit(builder, indexer, &method);
    return true;
}

static void emit_portable(struct builder *builder, const struct indexer *indexer) {
    const struct gpu_kernel kernel = {&shader_indexer_portable[indexer->format.index], INDEXER_THREADS};
    const struct indexer_method method =
        method_of(indexer, kernel, fold_within(indexer, INDEXER_COLUMNS), INDEXER_COLUMNS, INDEXER_CELLS);
    indexer_is_trusted(builder, indexer, &method);
    indexer_emit(builder, indexer, &method);
}

// Gives the stand-in packed operands.
static bool emit_trial(struct builder *builder, const void *sizes, int candidate) {
    struct indexer trial = *(const struct indexer *)sizes;
    indexer_arguments *arguments = &trial.arguments;
    const uint64_t cells = arguments->cells, tokens = arguments->tokens, heads = arguments->heads;
    const uint64_t query_bytes = arguments->depth * sizeof(float);
    const uint64_t key_bytes = ggml_row_size(trial.format.type, arguments->depth);
    trial.result = builder_temporary(builder, 4 * cells * tokens);
    trial.queries = builder_temporary(builder, query_bytes * heads * tokens);
    trial.keys = builder_temporary(builder, key_bytes * cells + GPU_BUFFER_ALIGNMENT);
    trial.weights = builder_temporary(builder, 4 * heads * tokens);
    trial.mask = builder_temporary(builder, 2 * cells * tokens);
    arguments->result = (strided){trial.result.address, {4, 4 * cells}};
    arguments->queries = (strided){trial.queries.address, {4, query_bytes, query_bytes * heads}};
    arguments->keys = (strided){trial.keys.address, {[2] = key_bytes}};
    arguments->weights = (strided){trial.weights.address, {4, 4 * heads}};
    arguments->mask = (strided){trial.mask.address, {2, 2 * cells}};
    return emit_matrix(builder, &trial, shapes[candidate]);
}

// One measurement serves the sizes up to this one, from a quarter of it.
static uint32_t measured_size(uint64_t size, uint32_t least, uint32_t most) {
    while (least < size && 4 * least <= most) {
        least *= 4;
    }
    return least;
}

static struct matrix_shape choose_shape(struct builder *builder, const struct indexer *indexer) {
    struct indexer trial = *indexer;
    indexer_arguments *sizes = &trial.arguments;
    sizes->tokens =
        sizes->tokens == 1 ? 1 : measured_size(sizes->tokens, MAX_FIXED_TOKENS, MOST_MEASURED_TOKENS);
    sizes->cells = measured_size((uint64_t)sizes->cells * trial.sequences, 1024,
                                 MOST_MEASURED_SCORES / max_u64(sizes->tokens, 32));
    trial.sequences = 1;
    struct tuning_question question = {
        .candidate_count = COUNT_OF(shapes), .trial = emit_trial, .problem = &trial};
    (void)snprintf(question.key, sizeof question.key, "indexer-%s-depth%u-heads%u-cells%u-tokens%u",
                   ggml_type_name(trial.format.type), sizes->depth, sizes->heads, sizes->cells,
                   sizes->tokens);
    return shapes[builder_choose(builder, &question)];
}

// The lanes of a subgroup must cover a key with one unit each.
static bool suits_matrices(const struct gpu_caps *caps, uint32_t depth) {
    return caps->tier == GPU_TIER_COOPMAT && depth == power_of_two_at_least(depth) && depth >= 32 &&
           depth <= MOST_MATRIX_DEPTH && depth / 32 <= caps->limits.subgroup_size;
}

struct indexer indexer_of(struct node *node, struct format format) {
    const struct value *result = node->result, *queries = node_source(node, 0), *keys = node_source(node, 1),
                       *weights = node_source(node, 2), *mask = node_source(node, 3);
    return (struct indexer){.arguments = {.result = value_strided(result),
                                          .mask = value_strided(mask),
                                          .queries = value_strided(queries),
                                          .keys = value_strided(keys),
                                          .weights = value_strided(weights),
                                          .codebook = format.codebook,
                                          .depth = queries->ne[0],
                                          .heads = queries->ne[1],
                                          .cells = result->ne[0],
                                          .tokens = result->ne[1],
                                          .mask_sequences = mask->ne[3]},
                            .format = format,
                            .sequences = result->ne[3],
                            .wide_queries = queries->ne[0] % 4 == 0 && value_rows_aligned(queries, 16),
                            .wide_keys = weights_rows_are_wide(keys),
                            .result = value_range(result),
                            .queries = value_range(queries),
                            .keys = value_range(keys),
                            .weights = value_range(weights),
                            .mask = value_range(mask)};
}

bool lower_indexer(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *queries = node_source(node, 0), *keys = node_source(node, 1),
                       *weights = node_source(node, 2), *mask = node_source(node, 3);
    struct format format;
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_type(builder, queries, GGML_TYPE_F32, "the list of queries") ||
        !builder_require_type(builder, weights, GGML_TYPE_F32, "the list of weights") ||
        !builder_require_type(builder, mask, GGML_TYPE_F16, "the mask") ||
        !weights_format(builder, keys, &format)) {
        return false;
    }
    if (value_is_empty(queries) || queries->ne[0] * queries->ne[1] > MOST_QUERY_ELEMENTS) {
        return builder_decline(builder, "a token's queries do not have 1 to %d elements",
                               MOST_QUERY_ELEMENTS);
    }
    const struct indexer indexer = indexer_of(node, format);
    if (!suits_matrices(builder_caps(builder), indexer.arguments.depth) ||
        !emit_matrix(builder, &indexer, choose_shape(builder, &indexer))) {
        emit_portable(builder, &indexer);
    }
    return true;
}

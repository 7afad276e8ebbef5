// LIGHTNING_INDEXER.
#include <stdio.h>

#include "ops/indexer/problem.h"
#include "ops/table.h"
#include "ops/tuning.h"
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

void indexer_emit(struct planner *planner, const struct indexer *indexer,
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
    planner_emit(planner, &dispatch);
}

// As indexer_matrix.comp declares it.
static uint64_t shared_bytes(struct gpu_matrix_shape tile, uint64_t depth, struct matrix_shape shape) {
    const uint64_t cells = (uint64_t)shape.cell_tiles * tile.m, line = depth / 8 + 1;
    const uint64_t area = max_u64(tile.m * line, tile.n * (cells / 4 + 1));
    return 16 * max_u64(shape.subgroups * area, 2 * line * tile.n) +
           4 * (2ULL * tile.n + shape.subgroups * cells);
}

static bool emit_matrix(struct planner *planner, const struct indexer *indexer, struct matrix_shape shape) {
    const struct gpu_traits *traits = planner_traits(planner);
    const uint32_t depth = indexer->arguments.depth, threads = shape.subgroups * traits->limits.subgroup_size;
    if (threads > traits->limits.threads || threads < traits->matrix.n ||
        shared_bytes(traits->matrix, depth, shape) > traits->limits.shared_bytes) {
        return false;
    }
    const struct gpu_kernel kernel = {&shader_indexer_matrix[indexer->format.index],
                                      threads,
                                      {MATRIX_SHAPE_CONSTANTS(traits), [5] = depth, shape.cell_tiles}};
    // With few tokens, a token's heads lie side by side in a tile.
    const uint32_t fold =
        indexer->arguments.tokens <= MAX_FIXED_TOKENS ? fold_within(indexer, traits->matrix.n) : 1;
    const struct indexer_method method = method_of(indexer, kernel, fold, traits->matrix.n,
                                                   shape.subgroups * shape.cell_tiles * traits->matrix.m);
    if (!indexer_is_trusted(planner, indexer, &method)) {
        return false;
    }
    indexer_emit(planner, indexer, &method);
    return true;
}

static void emit_portable(struct planner *planner, const struct indexer *indexer) {
    const struct gpu_kernel kernel = {&shader_indexer_portable[indexer->format.index], INDEXER_THREADS};
    const struct indexer_method method =
        method_of(indexer, kernel, fold_within(indexer, INDEXER_COLUMNS), INDEXER_COLUMNS, INDEXER_CELLS);
    indexer_is_trusted(planner, indexer, &method);
    indexer_emit(planner, indexer, &method);
}

// Gives the stand-in packed operands.
static bool emit_trial(struct planner *planner, const void *sizes, int candidate) {
    struct indexer trial = *(const struct indexer *)sizes;
    indexer_arguments *arguments = &trial.arguments;
    const uint64_t cells = arguments->cells, tokens = arguments->tokens, heads = arguments->heads;
    const uint64_t query_bytes = arguments->depth * sizeof(float);
    const uint64_t key_bytes = ggml_row_size(trial.format.type, arguments->depth);
    trial.result = planner_scratch(planner, 4 * cells * tokens);
    trial.queries = planner_scratch(planner, query_bytes * heads * tokens);
    trial.keys = planner_scratch(planner, key_bytes * cells + GPU_BUFFER_ALIGNMENT);
    trial.weights = planner_scratch(planner, 4 * heads * tokens);
    trial.mask = planner_scratch(planner, 2 * cells * tokens);
    arguments->result = (strided){trial.result.address, {4, 4 * cells}};
    arguments->queries = (strided){trial.queries.address, {4, query_bytes, query_bytes * heads}};
    arguments->keys = (strided){trial.keys.address, {[2] = key_bytes}};
    arguments->weights = (strided){trial.weights.address, {4, 4 * heads}};
    arguments->mask = (strided){trial.mask.address, {2, 2 * cells}};
    return emit_matrix(planner, &trial, shapes[candidate]);
}

// One measurement serves the sizes up to this one, from a quarter of it.
static uint32_t measured_size(uint64_t size, uint32_t least, uint32_t most) {
    while (least < size && 4 * least <= most) {
        least *= 4;
    }
    return least;
}

static struct matrix_shape choose_shape(struct planner *planner, const struct indexer *indexer) {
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
    return shapes[planner_choose(planner, &question)];
}

// The lanes of a subgroup must cover a key with one unit each.
static bool suits_matrices(const struct gpu_traits *traits, uint32_t depth) {
    return traits->tier == GPU_TIER_COOPMAT && depth == power_of_two_at_least(depth) && depth >= 32 &&
           depth <= MOST_MATRIX_DEPTH && depth / 32 <= traits->limits.subgroup_size;
}

struct indexer indexer_of(struct node *node, struct format format) {
    const struct ggml_tensor *result = node->tensor, *queries = node_source(node, 0),
                             *keys = node_source(node, 1), *weights = node_source(node, 2),
                             *mask = node_source(node, 3);
    return (struct indexer){.arguments = {.result = tensor_strided(result),
                                          .mask = tensor_strided(mask),
                                          .queries = tensor_strided(queries),
                                          .keys = tensor_strided(keys),
                                          .weights = tensor_strided(weights),
                                          .codebook = format.codebook,
                                          .depth = queries->ne[0],
                                          .heads = queries->ne[1],
                                          .cells = result->ne[0],
                                          .tokens = result->ne[1],
                                          .mask_sequences = mask->ne[3]},
                            .format = format,
                            .sequences = result->ne[3],
                            .wide_queries = queries->ne[0] % 4 == 0 && tensor_rows_aligned(queries, 16),
                            .wide_keys = weights_rows_are_wide(keys),
                            .result = tensor_range(result),
                            .queries = tensor_range(queries),
                            .keys = tensor_range(keys),
                            .weights = tensor_range(weights),
                            .mask = tensor_range(mask)};
}

bool plan_indexer(struct planner *planner, struct node *node) {
    const struct ggml_tensor *result = node->tensor, *queries = node_source(node, 0),
                             *keys = node_source(node, 1), *weights = node_source(node, 2),
                             *mask = node_source(node, 3);
    struct format format;
    if (!planner_require_type(planner, result, GGML_TYPE_F32, "the result") ||
        !planner_require_type(planner, queries, GGML_TYPE_F32, "the list of queries") ||
        !planner_require_type(planner, weights, GGML_TYPE_F32, "the list of weights") ||
        !planner_require_type(planner, mask, GGML_TYPE_F16, "the mask") ||
        !weights_format(planner, keys, &format)) {
        return false;
    }
    if (ggml_is_empty(queries) || queries->ne[0] * queries->ne[1] > MOST_QUERY_ELEMENTS) {
        return planner_decline(planner, "a token's queries do not have 1 to %d elements",
                               MOST_QUERY_ELEMENTS);
    }
    const struct indexer indexer = indexer_of(node, format);
    if (!suits_matrices(planner_traits(planner), indexer.arguments.depth) ||
        !emit_matrix(planner, &indexer, choose_shape(planner, &indexer))) {
        emit_portable(planner, &indexer);
    }
    return true;
}

// LIGHTNING_INDEXER, and its variants.
#include "ops/indexer/indexer.h"

#include "cases/variant_case.h"
#include "kernel/weights.h"
#include "ops/table.h"
#include "shaders.h"

// Bounds the time of one workgroup. A dispatch is cut between workgroups.
#define MOST_QUERY_ELEMENTS (1 << 17)
#define MOST_MATRIX_HEAD_SIZE 128
// Beyond these, time grows in proportion for every variant.
#define MOST_TIMED_TOKENS 512
#define MOST_TIMED_SCORES (1 << 21)
// What the matrix kernel takes for addresses and scalars.
#define OTHER_REGISTERS 24

// The operands are laid out as indexer_arguments says.
struct indexer {
    const struct value *result, *queries, *keys, *weights, *mask;
    struct format format; // of the keys
};

struct indexer_config {
    struct gpu_kernel kernel;
    uint32_t block_tokens, block_cells; // of a workgroup
};

// A workgroup of the matrix kernel. All of them give the same bits.
struct matrix_shape {
    uint32_t subgroups, cell_tiles;
};

static uint32_t fold_within(const struct indexer *indexer, uint32_t columns) {
    return min_u64(power_of_two_at_least(indexer->queries->ne[1]), columns);
}

static struct indexer_config config_of(const struct indexer *indexer, struct gpu_kernel kernel, uint32_t fold,
                                       uint32_t block_columns, uint32_t block_cells) {
    kernel.constants[INDEXER_FOLD_CONSTANT] = fold;
    kernel.constants[INDEXER_WIDE_QUERIES_CONSTANT] =
        indexer->queries->ne[0] % 4 == 0 && value_rows_aligned(indexer->queries, 16);
    kernel.constants[WIDE_ROWS_CONSTANT] = weights_rows_are_wide(indexer->keys);
    return (struct indexer_config){kernel, block_columns / fold, block_cells};
}

// The lanes of a subgroup must cover a key with one unit each.
static bool suits_matrices(const struct gpu_caps *caps, uint64_t head_size) {
    return caps->tier == GPU_TIER_COOPMAT && head_size == power_of_two_at_least(head_size) &&
           head_size >= 32 && head_size <= MOST_MATRIX_HEAD_SIZE &&
           head_size / 32 <= caps->limits.subgroup_size;
}

// Beside its slots, the matrix kernel keeps two steps' weights and a scale for each key.
static uint64_t shared_bytes(struct gpu_matrix_shape tile, uint64_t head_size, struct matrix_shape shape) {
    const uint64_t cells = (uint64_t)shape.cell_tiles * tile.m, line = INDEXER_LINE(head_size);
    const uint64_t area = INDEXER_AREA(tile.m, tile.n, line, INDEXER_TOTAL_LINE(cells));
    return 16 * INDEXER_SLOTS(shape.subgroups, area, tile.n * line) +
           4 * (2ULL * tile.n + shape.subgroups * cells);
}

// A lane holds its keys, two sums for each tile of them, a tile of queries, and its share of a step's queries
// in f32. Fetching ahead takes about as much again for those.
static uint64_t registers(const struct gpu_caps *caps, uint64_t head_size, struct matrix_shape shape,
                          bool fetches_ahead) {
    const struct gpu_matrix_shape tile = caps->matrix;
    const uint64_t lanes = caps->limits.subgroup_size, left = gpu_left_tile_registers(caps);
    const uint64_t sum = divide_up((uint64_t)tile.m * tile.n, lanes);
    const uint64_t fetched = divide_up(head_size * tile.n, shape.subgroups * lanes);
    return shape.cell_tiles * (head_size / tile.k * left + 2 * sum) + left * tile.n / tile.m +
           (fetches_ahead ? 2 : 1) * fetched + OTHER_REGISTERS;
}

static const char *configure_matrix(const struct builder *builder, const void *described,
                                    const void *parameters, void *config) {
    const struct indexer *indexer = described;
    const struct matrix_shape shape = *(const struct matrix_shape *)parameters;
    const struct gpu_caps *caps = builder_caps(builder);
    const uint32_t head_size = indexer->queries->ne[0],
                   threads = shape.subgroups * caps->limits.subgroup_size;
    if (!suits_matrices(caps, head_size)) {
        return "it needs cooperative matrices, and keys of 32, 64 or 128 elements";
    }
    if (threads < caps->matrix.n ||
        shared_bytes(caps->matrix, head_size, shape) > caps->limits.shared_bytes) {
        return "it has too few threads for a tile, or takes too much shared memory";
    }
    const uint32_t budget = gpu_kernel_registers(caps, &(struct gpu_kernel){.threads = threads});
    if (registers(caps, head_size, shape, false) > budget) {
        return "it takes too many registers";
    }
    const bool is_compact = registers(caps, head_size, shape, true) > budget;
    const struct gpu_kernel kernel = {
        &(is_compact ? shader_indexer_matrix_compact : shader_indexer_matrix)[indexer->format.index],
        threads,
        {MATRIX_SHAPE_CONSTANTS(caps), [INDEXER_HEAD_SIZE_CONSTANT] = head_size,
         [INDEXER_CELL_TILES_CONSTANT] = shape.cell_tiles}};
    // With few tokens, a token's heads lie side by side in a tile.
    const uint32_t fold =
        indexer->result->ne[1] <= MAX_FIXED_TOKENS ? fold_within(indexer, caps->matrix.n) : 1;
    *(struct indexer_config *)config =
        config_of(indexer, kernel, fold, caps->matrix.n, shape.subgroups * shape.cell_tiles * caps->matrix.m);
    return NULL;
}

static const char *configure_portable(const struct builder *builder, const void *described,
                                      const void *parameters, void *config) {
    (void)builder, (void)parameters;
    const struct indexer *indexer = described;
    const struct gpu_kernel kernel = {&shader_indexer_portable[indexer->format.index], INDEXER_THREADS};
    *(struct indexer_config *)config =
        config_of(indexer, kernel, fold_within(indexer, INDEXER_COLUMNS), INDEXER_COLUMNS, INDEXER_CELLS);
    return NULL;
}

static void emit(struct builder *builder, const void *described, const void *configured) {
    const struct indexer *indexer = described;
    const struct indexer_config *config = configured;
    const struct value *result = indexer->result;
    const indexer_arguments arguments = {.result = bind_strided(builder, ACCESS_WRITE, result),
                                         .mask = bind_strided(builder, ACCESS_READ, indexer->mask),
                                         .queries = bind_strided(builder, ACCESS_READ, indexer->queries),
                                         .keys = bind_strided(builder, ACCESS_READ, indexer->keys),
                                         .weights = bind_strided(builder, ACCESS_READ, indexer->weights),
                                         .codebook = indexer->format.codebook,
                                         .head_size = indexer->queries->ne[0],
                                         .heads = indexer->queries->ne[1],
                                         .cells = result->ne[0],
                                         .tokens = result->ne[1],
                                         .mask_sequences = indexer->mask->ne[3]};
    const struct dispatch dispatch = {
        .kernel = config->kernel,
        .grid = {divide_up(arguments.tokens, config->block_tokens),
                 divide_up(arguments.cells, config->block_cells), result->ne[3]},
        WITH_ARGUMENTS(arguments),
        .flops = 2ULL * arguments.head_size * arguments.heads * value_elements(result)};
    builder_emit(builder, &dispatch);
}

enum { HEAD_SIZE, HEADS, CELLS, TOKENS };

static void build_case(struct variant_case *c, const struct tuning_key *key, void *described) {
    const int64_t head_size = (int64_t)key->sizes[HEAD_SIZE], heads = (int64_t)key->sizes[HEADS];
    const int64_t cells = (int64_t)key->sizes[CELLS], tokens = (int64_t)key->sizes[TOKENS];
    struct seeded_case *seeded = &c->seeded;
    struct ggml_tensor *queries = CASE_INPUT(seeded, {head_size, heads, tokens});
    struct ggml_tensor *keys =
        CASE_INPUT(seeded, {head_size, 1, cells}, key->type, .fill = FILL_RANDOM_BLOCKS);
    struct ggml_tensor *weights = CASE_INPUT(seeded, {heads, tokens});
    struct ggml_tensor *mask = CASE_INPUT(seeded, {cells, tokens}, GGML_TYPE_F16);
    struct ggml_tensor *result = ggml_lightning_indexer(seeded->context, queries, keys, weights, mask);
    case_output(seeded, result);
    struct indexer *indexer = described;
    *indexer = (struct indexer){case_value(c, result), case_value(c, queries), case_value(c, keys),
                                case_value(c, weights), case_value(c, mask)};
    weights_format(&c->builder, indexer->keys, &indexer->format);
}

// A little more than one workgroup's tokens and cells. The matrix kernel is built for its head size, which is
// never cut here.
static void self_test_case(struct variant_case *c, const void *described, void *configured,
                           void *small_problem) {
    const struct indexer *indexer = described;
    const struct indexer_config *config = configured;
    const struct tuning_key sizes = {
        indexer->format.type,
        {[HEAD_SIZE] = min_u64(indexer->queries->ne[0], 2ULL * MOST_MATRIX_HEAD_SIZE),
         [HEADS] = min_u64(indexer->queries->ne[1], INDEXER_COLUMNS + 1),
         [CELLS] = config->block_cells + 3,
         [TOKENS] = config->block_tokens + 1}};
    build_case(c, &sizes, small_problem);
}

// One measurement serves the sizes up to this one, from a quarter of it.
static uint64_t timed_size(uint64_t size, uint64_t least, uint64_t most) {
    while (least < size && 4 * least <= most) {
        least *= 4;
    }
    return least;
}

static bool tuning_key(const struct builder *builder, const void *described, struct tuning_key *key) {
    const struct indexer *indexer = described;
    const int64_t *extents = indexer->result->ne;
    const uint64_t tokens = extents[1] == 1 ? 1 : timed_size(extents[1], MAX_FIXED_TOKENS, MOST_TIMED_TOKENS);
    *key = (struct tuning_key){
        indexer->format.type,
        {[HEAD_SIZE] = indexer->queries->ne[0],
         [HEADS] = indexer->queries->ne[1],
         [CELLS] = timed_size(extents[0] * extents[3], 1024, MOST_TIMED_SCORES / max_u64(tokens, 32)),
         [TOKENS] = tokens}};
    return suits_matrices(builder_caps(builder), key->sizes[HEAD_SIZE]);
}

// The portable kernel may win where a driver emulates its matrices. But small batches are timed too, and it
// would give them other bits.
static bool is_plausible(const struct builder *builder, const struct tuning_key *key,
                         const struct variant *variant, const void *indexer, const void *config) {
    (void)builder, (void)indexer, (void)config;
    return variant->configure == configure_matrix || key->sizes[TOKENS] > MAX_FIXED_TOKENS;
}

// The numbers are a workgroup's subgroups, and the tiles of cells that each of them takes.
static const struct variant variants[] = {
    {"indexer_coopmat_4x2", configure_matrix, emit, &(const struct matrix_shape){4, 2}},
    {"indexer_coopmat_8x1", configure_matrix, emit, &(const struct matrix_shape){8, 1}},
    {"indexer_coopmat_4x1", configure_matrix, emit, &(const struct matrix_shape){4, 1}, .needs_timing = true},
    {"indexer_coopmat_4x4", configure_matrix, emit, &(const struct matrix_shape){4, 4}, .needs_timing = true},
    {"indexer_coopmat_8x2", configure_matrix, emit, &(const struct matrix_shape){8, 2}, .needs_timing = true},
    {"indexer_coopmat_8x4", configure_matrix, emit, &(const struct matrix_shape){8, 4}, .needs_timing = true},
    {"indexer_portable", configure_portable, emit},
};

const struct family indexer_family = {.name = "indexer",
                                      WITH_VARIANTS(variants),
                                      .problem_bytes = sizeof(struct indexer),
                                      .config_bytes = sizeof(struct indexer_config),
                                      .self_test_case = self_test_case,
                                      .tuning_key = tuning_key,
                                      .size_names = {"head_size", "heads", "cells", "tokens"},
                                      .tuning_case = build_case,
                                      .is_plausible = is_plausible};

bool lower_indexer(struct builder *builder, struct node *node) {
    struct indexer indexer = {node->result, node_source(node, 0), node_source(node, 1), node_source(node, 2),
                              node_source(node, 3)};
    const struct value *queries = indexer.queries;
    if (!builder_require_type(builder, indexer.result, GGML_TYPE_F32, "the result") ||
        !builder_require_type(builder, queries, GGML_TYPE_F32, "the list of queries") ||
        !builder_require_type(builder, indexer.weights, GGML_TYPE_F32, "the list of weights") ||
        !builder_require_type(builder, indexer.mask, GGML_TYPE_F16, "the mask") ||
        !weights_format(builder, indexer.keys, &indexer.format)) {
        return false;
    }
    if (value_is_empty(queries) || queries->ne[0] * queries->ne[1] > MOST_QUERY_ELEMENTS) {
        return builder_decline(builder, "a token's queries do not have 1 to %d elements",
                               MOST_QUERY_ELEMENTS);
    }
    return variant_lower(builder, &indexer_family, &indexer, &(struct indexer_config){0});
}

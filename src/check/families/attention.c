// FLASH_ATTN_EXT, the ops that make up attention without it, and those that pick the cells of sparse
// attention.
#include <math.h>

#include "abi/release.h"
#include "check/families/list.h"

#define VISIBLE_CELLS 24
// llama.cpp v0.4.0 lacks the functions that set these words, and the two below.
#define PRECISION_WORD 3
#define VISIBLE_CELLS_WORD 4
typedef struct ggml_tensor *tensor;
typedef tensor attention_rows_function(struct ggml_context *, tensor, tensor, tensor, tensor, tensor, float,
                                       float, float);
typedef tensor top_k_mask_function(struct ggml_context *, tensor, tensor, tensor, tensor, tensor);

// Hides later cells from earlier tokens, and a quarter of the others at random.
static struct ggml_tensor *mask_of(struct graph_builder *builder, int64_t cells, int64_t tokens,
                                   int64_t sequences) {
    return INPUT(builder, {cells, tokens, 1, sequences}, GGML_TYPE_F16, .least = -1, .most = 1,
                 .fill = FILL_CAUSAL_MASK, .step = 4);
}

// Sparse attention has a mask with a promised number of visible cells, or a list of the cache's rows.
const struct parameter attention_parameters[] = {{"type", "f16 f32 bf16 q8_0 q4_0"},
                                                 {"head_size", "64 96 128 256 576"},
                                                 {"tokens", "1 2 8 9 17 65"},
                                                 {"cells", "256 15 113 512 1025"},
                                                 {"kv_heads", "1 2"},
                                                 {"group", "1 3 8"},
                                                 {"mask", "1 0", DRAWN_SELDOM},
                                                 {"sinks", "0 1", DRAWN_SELDOM},
                                                 {"max_bias", "0 8", DRAWN_SELDOM},
                                                 {"soft_cap", "0 2", DRAWN_SELDOM},
                                                 {"sparse", "none mask rows", DRAWN_SELDOM},
                                                 LAYOUTS,
                                                 {0}};

struct ggml_tensor *build_attention(struct graph_builder *builder) {
    const bool is_masked = given_integer(builder, "mask");
    enum { DENSE, BY_MASK, BY_ROWS } sparse = given_choice(builder, "sparse");
    attention_rows_function *with_rows =
        (attention_rows_function *)release_function("ggml_flash_attn_ext_rows");
    if ((!is_masked && (given_choice(builder, "max_bias") || sparse != DENSE)) ||
        (sparse == BY_ROWS && !with_rows)) {
        return NULL;
    }
    const int64_t size = given_integer(builder, "head_size"), value_size = size == 576 ? 512 : size;
    const int64_t tokens = given_integer(builder, "tokens"), cells = given_integer(builder, "cells");
    const int64_t kv_heads = given_integer(builder, "kv_heads"),
                  heads = kv_heads * given_integer(builder, "group");
    const enum ggml_type type = given_type(builder, "type");
    const enum case_layout layout = given_layout(builder);
    struct ggml_tensor *queries = INPUT(builder, {size, tokens, heads}, GGML_TYPE_F32, layout, -4, 4);
    const int64_t rows = sparse == BY_ROWS ? 2 * cells : cells;
    struct ggml_tensor *keys = INPUT(builder, {size, rows, kv_heads}, type, layout);
    struct ggml_tensor *values = INPUT(builder, {value_size, rows, kv_heads}, type, layout);
    struct ggml_tensor *mask = sparse == BY_MASK ? INPUT(builder, {cells, tokens}, GGML_TYPE_F16,
                                                         .fill = FILL_SPARSE_MASK, .step = VISIBLE_CELLS)
                               : is_masked       ? mask_of(builder, cells, tokens, 1)
                                                 : NULL;
    struct ggml_tensor *list = sparse == BY_ROWS ? INPUT(builder, {cells}, GGML_TYPE_I32,
                                                         .most = (float)rows - 1, .fill = FILL_DISTINCT)
                                                 : NULL;
    const float scale = 1 / sqrtf((float)size), max_bias = given_number(builder, "max_bias"),
                cap = given_number(builder, "soft_cap");
    struct ggml_tensor *node =
        list ? with_rows(builder->context, queries, keys, values, mask, list, scale, max_bias, cap)
             : ggml_flash_attn_ext(builder->context, queries, keys, values, mask, scale, max_bias, cap);
    node->op_params[VISIBLE_CELLS_WORD] = sparse == BY_MASK ? VISIBLE_CELLS : 0;
    ggml_flash_attn_ext_add_sinks(node, given_choice(builder, "sinks") ? INPUT(builder, {heads}) : NULL);
    node->op_params[PRECISION_WORD] = PRECISION_F32;
    return node;
}

const struct parameter soft_max_parameters[] = {{"cells", "16 1 33 255 1025 4097"},
                                                {"tokens", "1 9"},
                                                {"heads", "1 3"},
                                                {"mask", "0 1"},
                                                {"sinks", "0 1"},
                                                {"max_bias", "0 8", DRAWN_SELDOM},
                                                {"factor", "1 100"},
                                                {0}};

struct ggml_tensor *build_soft_max(struct graph_builder *builder) {
    const bool is_masked = given_integer(builder, "mask");
    if (!is_masked && given_choice(builder, "max_bias")) {
        return NULL;
    }
    const int64_t cells = given_integer(builder, "cells"), tokens = given_integer(builder, "tokens");
    struct ggml_tensor *scores = INPUT(builder, {cells, tokens, given_integer(builder, "heads")});
    struct ggml_tensor *node =
        ggml_soft_max_ext(builder->context, scores, is_masked ? mask_of(builder, cells, tokens, 1) : NULL,
                          given_number(builder, "factor"), given_number(builder, "max_bias"));
    ggml_soft_max_add_sinks(node, given_choice(builder, "sinks") ? INPUT(builder, {scores->ne[2]}) : NULL);
    return node;
}

const struct parameter rope_parameters[] = {{"mode", "0 2 8 40"},
                                            {"head_size", "64 80 256"},
                                            {"rotated", "64 32"},
                                            {"heads", "1 3"},
                                            {"tokens", "1 9"},
                                            {"yarn", "0 1"},
                                            LAYOUTS,
                                            {0}};

struct ggml_tensor *build_rope(struct graph_builder *builder) {
    const int mode = (int)given_integer(builder, "mode"), rotated = (int)given_integer(builder, "rotated");
    const int64_t tokens = given_integer(builder, "tokens");
    const bool has_sections = mode & GGML_ROPE_TYPE_MROPE;
    const float yarn = given_number(builder, "yarn"), squeeze = 1 / (1 + 3 * yarn);
    struct ggml_tensor *heads =
        INPUT(builder, {given_integer(builder, "head_size"), given_integer(builder, "heads"), tokens},
              .layout = given_layout(builder));
    struct ggml_tensor *positions =
        INPUT(builder, {has_sections ? 4 * tokens : tokens}, GGML_TYPE_I32, .most = 511);
    int sections[GGML_MROPE_SECTIONS] = {rotated / 4, rotated / 8, rotated / 8};
    struct ggml_tensor *node = has_sections
                                   ? ggml_rope_multi(builder->context, heads, positions, NULL, rotated,
                                                     sections, mode, 512, 1e4F, squeeze, yarn, 1, 32, 1)
                                   : ggml_rope_ext(builder->context, heads, positions, NULL, rotated, mode,
                                                   512, 1e4F, squeeze, yarn, 1, 32, 1);
    node->op = op_number(builder->test_case->family->op);
    return node;
}

const struct parameter indexer_parameters[] = {{"type", "f16 f32 q8_0"},
                                               {"depth", "128 64"},
                                               {"heads", "32 3 64"},
                                               {"tokens", "1 2 9 33"},
                                               {"cells", "256 67 1025"},
                                               {"sequences", "1 2", DRAWN_SELDOM},
                                               {0}};

struct ggml_tensor *build_indexer(struct graph_builder *builder) {
    const int64_t depth = given_integer(builder, "depth"), heads = given_integer(builder, "heads");
    const int64_t tokens = given_integer(builder, "tokens"), cells = given_integer(builder, "cells");
    const int64_t sequences = given_integer(builder, "sequences");
    struct ggml_tensor *queries = INPUT(builder, {depth, heads, tokens, sequences});
    struct ggml_tensor *keys = INPUT(builder, {depth, 1, cells, sequences}, given_type(builder, "type"));
    struct ggml_tensor *weights = INPUT(builder, {heads, tokens, 1, sequences});
    return ggml_lightning_indexer(builder->context, queries, keys, weights,
                                  mask_of(builder, cells, tokens, sequences));
}

const struct parameter top_k_mask_parameters[] = {{"cells", "256 67 8193"},
                                                  {"tokens", "1 9"},
                                                  {"type", "f16 f32"},
                                                  {"scores", "0 1"},
                                                  {"blocks", "0 1"},
                                                  {"extras", "0 1"},
                                                  {0}};

// With scores or blocks, the picks are among some candidates, and not among the cells.
struct ggml_tensor *build_top_k_mask(struct graph_builder *builder) {
    enum { PICKS = 20, CANDIDATES = 50 };
    const int64_t cells = given_integer(builder, "cells"), tokens = given_integer(builder, "tokens");
    const bool has_scores = given_choice(builder, "scores"), has_blocks = given_choice(builder, "blocks");
    const float last = (float)cells - 1;
    struct ggml_tensor *mask =
        INPUT(builder, {cells, tokens}, given_type(builder, "type"), .fill = FILL_MASK, .step = 7);
    struct ggml_tensor *picks =
        INPUT(builder, {PICKS, tokens}, GGML_TYPE_I32,
              .most = has_scores || has_blocks ? CANDIDATES - 1 : last, .fill = FILL_DISTINCT);
    struct ggml_tensor *scores =
        has_scores ? INPUT(builder, {CANDIDATES, tokens}, .fill = FILL_MASK, .step = 3) : NULL;
    struct ggml_tensor *blocks =
        has_blocks ? INPUT(builder, {3, CANDIDATES}, GGML_TYPE_I32, .most = last) : NULL;
    return ((top_k_mask_function *)release_function("ggml_top_k_mask"))(
        builder->context, mask, picks, scores, blocks,
        given_choice(builder, "extras") ? INPUT(builder, {5, tokens}, GGML_TYPE_I32, .most = last) : NULL);
}

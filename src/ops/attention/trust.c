// The self-test of an attention kernel: a little more than one tile of rows, over two spans of cells.
#include <math.h>

#include "ops/attention/problem.h"
#include "select/self_test.h"

enum { QUERIES, KEYS, VALUES, MASK, SINKS, CACHE_ROWS };

#define HEADS 2 // which share their keys
#define SPAN ATTENTION_THREADS
#define CELLS (SPAN + 8)
#define SHUFFLING_STEP 7 // has no factor in common with CELLS
#define MASKING_STEP 29  // leaves each token more than a span of picks

static void emit(struct builder *builder, struct node *node, const void *context) {
    struct attention_shape shape = *(const struct attention_shape *)context;
    const bool is_picked = shape.kernel.constants[ATTENTION_LISTED] == LISTED_PICKS;
    const struct attention_problem problem = {.result = node->result,
                                              .queries = node_source(node, QUERIES),
                                              .keys = node_source(node, KEYS),
                                              .values = node_source(node, VALUES),
                                              .mask = node_source(node, MASK),
                                              .cache_rows = node_source(node, CACHE_ROWS),
                                              .tokens = (uint32_t)node->result->ne[2],
                                              .heads = HEADS,
                                              .batches = 1,
                                              .cells = CELLS,
                                              .group = HEADS,
                                              .picks = is_picked ? CELLS : 0,
                                              .scale = node_float(node, 0)};
    shape.span = SPAN;
    shape.splits = (uint32_t)divide_up(CELLS, SPAN);
    attention_emit_shape(builder, &problem, shape);
}

bool attention_is_trusted(struct builder *builder, const struct attention_problem *problem,
                          const struct attention_shape *shape, bool shuffles_cells) {
    const int64_t key_width = problem->keys->ne[0], value_width = problem->values->ne[0];
    const int64_t tokens = shape->rows / HEADS + 1;
    return builder_trusts(
        builder,
        &(struct self_test){
            .kernel = shape->kernel,
            .op = OP_FLASH_ATTN_EXT,
            .first_word.real = 4 / sqrtf((float)key_width), // so that the cells' weights differ widely
            .sources = {[QUERIES] = {GGML_TYPE_F32, {key_width, tokens, HEADS}},
                        [KEYS] = {attention_type_as_read(problem->keys), {key_width, CELLS}},
                        [VALUES] = {attention_type_as_read(problem->values), {value_width, CELLS}},
                        [MASK] = {GGML_TYPE_F16, {CELLS, tokens}, .masking_step = MASKING_STEP},
                        [CACHE_ROWS] = {GGML_TYPE_I32,
                                        {problem->cache_rows ? CELLS : 0},
                                        .step = shuffles_cells ? SHUFFLING_STEP : 1,
                                        .modulus = CELLS}},
            .result.ne = {value_width, HEADS, tokens},
            .emit = emit,
            .context = shape});
}

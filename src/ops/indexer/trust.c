// The self-test of an indexer kernel: a little more than one workgroup's tokens and cells.
#include "ops/indexer/problem.h"
#include "select/self_test.h"

#define MOST_DEPTH 256 // more than the matrix kernel takes, which is built for its depth
#define MOST_HEADS (INDEXER_COLUMNS + 1)

struct subject {
    struct format format;
    const struct indexer_method *method;
};

static void emit(struct builder *builder, struct node *node, const void *context) {
    const struct subject *subject = context;
    const struct indexer indexer = indexer_of(node, subject->format);
    indexer_emit(builder, &indexer, subject->method);
}

bool indexer_is_trusted(struct builder *builder, const struct indexer *indexer,
                        const struct indexer_method *method) {
    const int64_t depth = (int64_t)min_u64(indexer->arguments.depth, MOST_DEPTH);
    const int64_t heads = (int64_t)min_u64(indexer->arguments.heads, MOST_HEADS);
    const int64_t tokens = method->block_tokens + 1, cells = method->block_cells + 3;
    return builder_trusts(builder,
                          &(struct self_test){.kernel = method->kernel,
                                              .op = OP_LIGHTNING_INDEXER,
                                              .sources = {{GGML_TYPE_F32, {depth, heads, tokens}},
                                                          {indexer->format.type, {depth, 1, cells}},
                                                          {GGML_TYPE_F32, {heads, tokens}},
                                                          {GGML_TYPE_F16, {cells, tokens}}},
                                              .result.ne = {cells, tokens},
                                              .emit = emit,
                                              .context = &(struct subject){indexer->format, method}});
}

// A checked LIGHTNING_INDEXER node, and the kernel that computes it.
#pragma once

#include "kernel/weights.h"
#include "ops/indexer/indexer.h"

struct indexer {
    indexer_arguments arguments;
    struct format format;
    uint32_t sequences;
    bool wide_queries, wide_keys;
    struct range result, queries, keys, weights, mask;
};

struct indexer_method {
    struct gpu_kernel kernel;
    uint32_t block_tokens, block_cells; // of a workgroup
};

// `format` is that of the keys.
struct indexer indexer_of(struct node *node, struct format format);
void indexer_emit(struct builder *builder, const struct indexer *indexer,
                  const struct indexer_method *method);

// trust.c: see select/self_test.h.
bool indexer_is_trusted(struct builder *builder, const struct indexer *indexer,
                        const struct indexer_method *method);

#include "ops/table.h"

#define OP_ENTRY(op, function) [OP_##op] = (function),
static lowering *const lowerings[OP_COUNT] = {OPS(OP_ENTRY)};

#define FUSION_ENTRY(root, function) {#function, OP_##root, function},
const struct fusion_rule table_fusions[] = {FUSIONS(FUSION_ENTRY){0}};

const struct family *const table_families[] = {&attention_family, &delta_family,  &implicit_family,
                                               &indexer_family,   &matmul_family, NULL};

lowering *table_find_op(enum op op) {
    return lowerings[op];
}

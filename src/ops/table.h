// Finds the lowering of an op, and the fusion rules that may have it at their root.
#pragma once

#include "kernel/variant.h"
#include "ops/fusion_list.h"
#include "ops/op_list.h"

#define DECLARE_LOWERING(op, function) lowering function;
OPS(DECLARE_LOWERING)
FUSIONS(DECLARE_LOWERING)

struct fusion_rule {
    const char *name;
    enum op root;
    lowering *lower;
};

// NULL for an op that is not implemented.
lowering *table_find_op(enum op op);

// In order of preference, ending with an all-zero entry.
extern const struct fusion_rule table_fusions[];

// The families that have variants, and a list of them that ends with NULL.
extern const struct family attention_family, delta_family, implicit_family, indexer_family, matmul_family;
extern const struct family *const table_families[];

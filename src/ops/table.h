// Finds the planner of an op, and lists the fusions.
#pragma once

#include "ops/fusion_list.h"
#include "ops/op_list.h"
#include "ops/planner.h"

#define DECLARE_PLANNER(op, planner) op_planner planner;
OPS(DECLARE_PLANNER)
FUSIONS(DECLARE_PLANNER)

struct fusion_rule {
    const char *name;
    enum ggml_op root;
    op_planner *plan;
};

// NULL for an op that is not implemented.
op_planner *table_find_op(enum ggml_op op);

// In order of preference, ending with an all-zero entry.
extern const struct fusion_rule table_fusions[];

// Every op and every fusion that Scoria implements.
#pragma once

#include "ops/planner.h"

struct fusion_rule {
    const char *name;
    enum ggml_op root;
    op_planner *plan;
};

// NULL for an op that is not implemented.
op_planner *table_find_op(enum ggml_op op);

// In order of preference, ending with an all-zero entry.
extern const struct fusion_rule table_fusions[];

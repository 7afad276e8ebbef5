#include "ops/table.h"

#define OP_ENTRY(op, planner) [GGML_OP_##op] = (planner),
static op_planner *const planners[GGML_OP_COUNT] = {[GGML_OP_NONE] = NULL, OPS(OP_ENTRY)};

#define FUSION_ENTRY(root, planner) {#planner, GGML_OP_##root, planner},
const struct fusion_rule table_fusions[] = {FUSIONS(FUSION_ENTRY){0}};

op_planner *table_find_op(enum ggml_op op) {
    return (unsigned)op < GGML_OP_COUNT ? planners[op] : NULL;
}

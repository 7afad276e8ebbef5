// SUM_ROWS, MEAN and SUM.
#include "ops/sum/sum.h"

#include "ops/table.h"
#include "shaders.h"

static bool emit(struct planner *planner, struct view result, struct view source, float divided_by) {
    if (!planner_require_walkable_rows(planner, source.extent[0])) {
        return false;
    }
    sum_arguments arguments = {
        .result = view_strided(&result), .source = view_strided(&source), .divided_by = divided_by};
    struct dispatch dispatch = {.kernel = {&shader_sum_rows},
                                WITH_ARGUMENTS(arguments),
                                .reads = {view_range(&source)},
                                .writes = {view_range(&result)}};
    arguments.shape = walk_rows(planner, source.extent, views_width(&source, 1) == 4, &dispatch);
    planner_emit(planner, &dispatch);
    return true;
}

bool plan_sum(struct planner *planner, struct node *node) {
    const struct ggml_tensor *result = node->tensor, *source = node_source(node, 0);
    if (!planner_require_type(planner, result, GGML_TYPE_F32, "the result") ||
        !planner_require_type(planner, source, GGML_TYPE_F32, "the source")) {
        return false;
    }
    const uint64_t rows = ggml_nrows(source);
    if (result->op != GGML_OP_SUM || rows == 1) {
        return emit(planner, view_of(result), view_of(source),
                    result->op == GGML_OP_MEAN ? (float)source->ne[0] : 1);
    }
    const uint64_t sums = planner_scratch(planner, rows * sizeof(float)).address;
    const uint64_t as_column[4] = {1, source->ne[1], source->ne[2], source->ne[3]},
                   as_row[4] = {rows, 1, 1, 1};
    return (rows == 0 || emit(planner, view_packed(GGML_TYPE_F32, sums, as_column), view_of(source), 1)) &&
           emit(planner, view_of(result), view_packed(GGML_TYPE_F32, sums, as_row), 1);
}

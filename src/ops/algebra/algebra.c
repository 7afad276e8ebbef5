#include "ops/algebra/algebra.h"

#include "ops/element.h"
#include "ops/gather/get_rows.h"
#include "ops/table.h"
#include "shaders.h"

// These bound the time of one workgroup.
#define MOST_OUTER_DEPTH 32768
#define MOST_SOLVED_ROWS 1024

// Other formats than f32, f16 and bf16 are decoded into scratch.
static bool view_as_floats(struct planner *planner, const struct ggml_tensor *tensor, struct view *view) {
    *view = view_of(tensor);
    if (element_is_float(tensor->type)) {
        return true;
    }
    const struct range decoded = planner_scratch(planner, ggml_nelements(tensor) * sizeof(float));
    view->extent[0] = tensor->ne[0];
    *view = view_packed(GGML_TYPE_F32, decoded.address, view->extent);
    return decode_rows(planner, tensor, NULL, decoded);
}

bool plan_out_prod(struct planner *planner, struct node *node) {
    const struct ggml_tensor *result = node->tensor, *left = node_source(node, 0),
                             *right = node_source(node, 1);
    if (ggml_is_empty(left) || left->ne[1] > MOST_OUTER_DEPTH) {
        return planner_decline(planner, "the number of terms is not between 1 and %d", MOST_OUTER_DEPTH);
    }
    struct view views[2] = {view_of(result)};
    if (!planner_require_type(planner, result, GGML_TYPE_F32, "the result") ||
        !planner_require_float(planner, right, "the second operand") ||
        !view_as_floats(planner, left, &views[1])) {
        return false;
    }
    outer_product_arguments arguments = {
        .result = tensor_strided(result),
        .left = view_strided(&views[1]),
        .right = tensor_strided(right),
        .sharing = {divisor_of(result->ne[2] / left->ne[2]), divisor_of(result->ne[3] / left->ne[3])},
        .rows = result->ne[1],
        .depth = left->ne[1]};
    const uint32_t width = views_width(views, COUNT_OF(views));
    struct dispatch dispatch = {
        .kernel = {&shader_outer_product, .constants = {width, views[1].type, right->type}},
        WITH_ARGUMENTS(arguments),
        .reads = {view_range(&views[1]), tensor_range(right)},
        .writes = {tensor_range(result)},
        .flops = 2ULL * ggml_nelements(result) * arguments.depth};
    views[0].extent[1] = divide_up(arguments.rows, OUTER_ROWS);
    arguments.shape = walk_elements(planner, views[0].extent, width, &dispatch);
    planner_emit(planner, &dispatch);
    return true;
}

bool plan_solve_tri(struct planner *planner, struct node *node) {
    const struct ggml_tensor *result = node->tensor, *matrix = node_source(node, 0),
                             *given = node_source(node, 1);
    if (!planner_require_type(planner, result, GGML_TYPE_F32, "the result") ||
        !planner_require_type(planner, matrix, GGML_TYPE_F32, "the matrix") ||
        !planner_require_type(planner, given, GGML_TYPE_F32, "the right-hand side")) {
        return false;
    }
    if (result->ne[1] > MOST_SOLVED_ROWS) {
        return planner_decline(planner, "the matrix has more than %d rows", MOST_SOLVED_ROWS);
    }
    solve_arguments arguments = {.result = tensor_strided(result),
                                 .given = tensor_strided(given),
                                 .matrix = tensor_strided(matrix),
                                 .rows = result->ne[1]};
    struct dispatch dispatch = {.kernel = {&shader_solve},
                                WITH_ARGUMENTS(arguments),
                                .reads = {tensor_range(matrix), tensor_range(given), tensor_range(result)},
                                .writes = {tensor_range(result)},
                                .flops = (uint64_t)ggml_nelements(result) * arguments.rows};
    const uint64_t columns[4] = {result->ne[0], 1, result->ne[2], result->ne[3]};
    arguments.shape = walk_elements(planner, columns, 1, &dispatch);
    planner_emit(planner, &dispatch);
    return true;
}

#include "ops/algebra/algebra.h"

#include "kernel/element.h"
#include "kernel/get_rows.h"
#include "ops/table.h"
#include "shaders.h"

// These bound the time of one workgroup.
#define MOST_TERMS 32768
#define MOST_SOLVED_ROWS 1024

// Other formats than f32, f16 and bf16 are dequantised into a temporary.
static bool view_as_floats(struct builder *builder, const struct value *value, struct view *view) {
    *view = view_of(value);
    if (element_is_float(value->type)) {
        return true;
    }
    const struct range decoded = builder_temporary(builder, value_elements(value) * sizeof(float));
    view->extent[0] = value->ne[0];
    *view = view_packed(GGML_TYPE_F32, decoded.address, view->extent);
    return emit_get_rows(builder, value, NULL, decoded);
}

bool lower_out_prod(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *left = node_source(node, 0), *right = node_source(node, 1);
    if (value_is_empty(left) || left->ne[1] > MOST_TERMS) {
        return builder_decline(builder, "the number of terms is not between 1 and %d", MOST_TERMS);
    }
    struct view views[2] = {view_of(result)};
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_float(builder, right, "the second operand") ||
        !view_as_floats(builder, left, &views[1])) {
        return false;
    }
    out_prod_arguments arguments = {
        .result = bind_strided(builder, ACCESS_WRITE, result),
        .left = bind_view(builder, ACCESS_READ, &views[1]),
        .right = bind_strided(builder, ACCESS_READ, right),
        .sharing = {divisor_of(result->ne[2] / left->ne[2]), divisor_of(result->ne[3] / left->ne[3])},
        .rows = result->ne[1],
        .terms = left->ne[1]};
    const uint32_t width = views_width(views, COUNT_OF(views));
    struct dispatch dispatch = {
        .kernel = {&shader_out_prod, .constants = {[OUT_PROD_WIDTH_CONSTANT] = width,
                                                   [OUT_PROD_LEFT_TYPE_CONSTANT] = views[1].type,
                                                   [OUT_PROD_RIGHT_TYPE_CONSTANT] = right->type}},
        WITH_ARGUMENTS(arguments),
        .flops = 2ULL * value_elements(result) * arguments.terms};
    views[0].extent[1] = divide_up(arguments.rows, OUTER_ROWS);
    arguments.shape = walk_elements(builder, views[0].extent, width, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}

bool lower_solve_tri(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *matrix = node_source(node, 0), *given = node_source(node, 1);
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_type(builder, matrix, GGML_TYPE_F32, "the matrix") ||
        !builder_require_type(builder, given, GGML_TYPE_F32, "the right-hand side")) {
        return false;
    }
    if (result->ne[1] > MOST_SOLVED_ROWS) {
        return builder_decline(builder, "the matrix has more than %d rows", MOST_SOLVED_ROWS);
    }
    solve_tri_arguments arguments = {.result = bind_strided(builder, ACCESS_READ_WRITE, result),
                                     .given = bind_strided(builder, ACCESS_READ, given),
                                     .matrix = bind_strided(builder, ACCESS_READ, matrix),
                                     .rows = result->ne[1]};
    struct dispatch dispatch = {.kernel = {&shader_solve_tri},
                                WITH_ARGUMENTS(arguments),
                                .flops = (uint64_t)value_elements(result) * arguments.rows};
    const uint64_t columns[4] = {result->ne[0], 1, result->ne[2], result->ne[3]};
    arguments.shape = walk_elements(builder, columns, 1, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}

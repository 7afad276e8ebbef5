// SUM_ROWS, MEAN, SUM, ARGMAX, CUMSUM and COUNT_EQUAL.
#include "ops/sum/sum.h"

#include "ops/table.h"
#include "shaders.h"

#define CUMSUM_MOST_THREADS 1024
#define COUNT_EQUAL_THREADS 512

// Reduces each row to one element: its sum or, for an i32 result, the column of its largest value.
static bool emit(struct builder *builder, struct view result, struct view source, float divided_by) {
    if (!builder_require_walkable_rows(builder, source.extent[0])) {
        return false;
    }
    sum_arguments arguments = {.result = bind_view(builder, ACCESS_WRITE, &result),
                               .source = bind_view(builder, ACCESS_READ, &source),
                               .divided_by = divided_by};
    struct dispatch dispatch = {.kernel = {result.type == GGML_TYPE_I32 ? &shader_argmax : &shader_sum_rows},
                                WITH_ARGUMENTS(arguments)};
    arguments.shape =
        walk_rows(builder, source.extent, views_width(&source, 1) == 4, ROW_MOST_HELD_VEC4S, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}

bool lower_sum(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *source = node_source(node, 0);
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_type(builder, source, GGML_TYPE_F32, "the source")) {
        return false;
    }
    const uint64_t rows = value_rows(source);
    if (node->op != OP_SUM || rows == 1) {
        return emit(builder, view_of(result), view_of(source),
                    node->op == OP_MEAN ? (float)source->ne[0] : 1);
    }
    const uint64_t sums = builder_temporary(builder, rows * sizeof(float)).address;
    const uint64_t as_column[4] = {1, source->ne[1], source->ne[2], source->ne[3]},
                   as_row[4] = {rows, 1, 1, 1};
    return (rows == 0 || emit(builder, view_packed(GGML_TYPE_F32, sums, as_column), view_of(source), 1)) &&
           emit(builder, view_of(result), view_packed(GGML_TYPE_F32, sums, as_row), 1);
}

bool lower_argmax(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *source = node_source(node, 0);
    const struct view as_column = {
        GGML_TYPE_I32, value_address(result), {1, result->ne[0], 1, 1}, {0, result->nb[0]}};
    return builder_require_type(builder, result, GGML_TYPE_I32, "the result") &&
           builder_require_type(builder, source, GGML_TYPE_F32, "the source") &&
           emit(builder, as_column, view_of(source), 1);
}

bool lower_cumsum(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *source = node_source(node, 0);
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_type(builder, source, GGML_TYPE_F32, "the source") ||
        !builder_require_walkable_rows(builder, source->ne[0])) {
        return false;
    }
    const struct view views[] = {view_of(result), view_of(source)};
    const uint64_t vec4s = divide_up(source->ne[0], 4), rows = value_rows(source);
    const uint32_t threads =
        builder_threads(builder, min_u64(power_of_two_at_least(vec4s), CUMSUM_MOST_THREADS));
    const uint64_t segments = divide_up(vec4s, threads);
    const struct range totals =
        builder_temporary(builder, segments > 1 ? segments * rows * sizeof(float) : 0);
    cumsum_arguments arguments = {.shape = walk_shape(views[0].extent)};
    struct dispatch dispatch = {
        .kernel = {&shader_cumsum,
                   threads,
                   {[ROWS_ROW_THREADS_CONSTANT] = threads,
                    [ROWS_HELD_CONSTANT] = 1,
                    [ROWS_ALIGNED_CONSTANT] = views_width(views, COUNT_OF(views)) == 4,
                    [CUMSUM_PASS_CONSTANT] = CUMSUM_TOTALS}},
        .grid = {segments, rows},
        WITH_ARGUMENTS(arguments)};
    if (segments > 1) {
        arguments.source = bind_view(builder, ACCESS_READ, &views[1]);
        arguments.totals = bind_range(builder, ACCESS_WRITE, totals);
        builder_emit(builder, &dispatch);
    }
    dispatch.kernel.constants[CUMSUM_PASS_CONSTANT] = segments > 1 ? CUMSUM_SEGMENTS : CUMSUM_WHOLE_ROWS;
    arguments.source = bind_view(builder, ACCESS_READ, &views[1]);
    arguments.totals = bind_range(builder, ACCESS_READ, totals);
    arguments.result = bind_view(builder, ACCESS_WRITE, &views[0]);
    builder_emit(builder, &dispatch);
    return true;
}

bool lower_count_equal(struct builder *builder, struct node *node) {
    const struct value *first = node_source(node, 0), *second = node_source(node, 1);
    const uint32_t threads = builder_threads(builder, COUNT_EQUAL_THREADS);
    if (!builder_require_type(builder, node->result, GGML_TYPE_I64, "the result") ||
        !builder_require_type(builder, first, GGML_TYPE_I32, "the first operand") ||
        !builder_require_type(builder, second, GGML_TYPE_I32, "the second operand") ||
        !builder_require_few_terms(builder, divide_up(value_elements(first), threads))) {
        return false;
    }
    const count_equal_arguments arguments = {.shape = walk_shape(view_of(first).extent),
                                             .result = bind_value(builder, ACCESS_WRITE, node->result),
                                             .first = bind_strided(builder, ACCESS_READ, first),
                                             .second = bind_strided(builder, ACCESS_READ, second)};
    builder_emit(builder, &(struct dispatch){{&shader_count_equal, threads}, WITH_ARGUMENTS(arguments)});
    return true;
}

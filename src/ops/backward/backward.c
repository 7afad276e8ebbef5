// The ops that only a backward pass has, and the loss that it starts from.
#include "ops/backward/backward.h"

#include "kernel/element.h"
#include "ops/table.h"
#include "shaders.h"

#define GET_ROWS_BACK_THREADS 256

enum { SOFT_MAX_WORD_MAX_BIAS = 1 };

struct rows {
    uint32_t kind;
    float parameter;
    const struct value *first, *second, *loss_gradient;
};

static bool emit_rows(struct builder *builder, const struct rows *rows, const struct value *result) {
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_type(builder, rows->first, GGML_TYPE_F32, "the first operand") ||
        !builder_require_type(builder, rows->second, GGML_TYPE_F32, "the second operand") ||
        !builder_require_walkable_rows(builder, rows->first->ne[0])) {
        return false;
    }
    if (!same_shape(rows->first, rows->second) || value_is_empty(rows->first)) {
        return builder_decline(builder, "the operands are empty, or differ in shape");
    }
    const struct view views[] = {view_of(rows->first), view_of(rows->second), view_of(result)};
    backward_rows_arguments arguments = {.result = bind_view(builder, ACCESS_WRITE, &views[2]),
                                         .first = bind_elementwise(builder, &views[0], &views[2]),
                                         .second = bind_elementwise(builder, &views[1], &views[2]),
                                         .loss_gradient =
                                             bind_value(builder, ACCESS_READ, rows->loss_gradient),
                                         .parameter = rows->parameter};
    struct dispatch dispatch = {
        .kernel = {&shader_backward_rows, .constants = {[BACKWARD_KIND_CONSTANT] = rows->kind}},
        WITH_ARGUMENTS(arguments)};
    const bool is_aligned =
        views_width(views, 2) == 4 && (rows->kind == CROSS_ENTROPY_OF_ROWS || views_width(&views[2], 1) == 4);
    arguments.shape = walk_rows(builder, views[0].extent, is_aligned, ROW_MOST_HELD_VEC4S, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}

bool lower_rows_back(struct builder *builder, struct node *node) {
    struct rows rows = {BACKWARD_SILU, .first = node_source(node, 0), .second = node_source(node, 1)};
    if (node->op != OP_SILU_BACK) {
        rows.kind = node->op == OP_RMS_NORM_BACK ? BACKWARD_RMS_NORM : BACKWARD_SOFT_MAX;
        rows.parameter = node_float(node, 0);
    }
    if (node->op == OP_SOFT_MAX_BACK) {
        node_ignore_hint(node, SOFT_MAX_WORD_MAX_BIAS); // it scales the mask, which has no gradient
    }
    return emit_rows(builder, &rows, node->result);
}

bool lower_cross_entropy_back(struct builder *builder, struct node *node) {
    const struct rows rows = {BACKWARD_CROSS_ENTROPY, 1 / (float)value_rows(node->result),
                              node_source(node, 1), node_source(node, 2), node_source(node, 0)};
    return builder_require_type(builder, rows.loss_gradient, GGML_TYPE_F32, "the gradient") &&
           emit_rows(builder, &rows, node->result);
}

static bool emit_repeat_back(struct builder *builder, const struct value *source,
                             const struct value *result) {
    const struct view view = view_of(result);
    repeat_back_arguments arguments = {.result = bind_view(builder, ACCESS_WRITE, &view),
                                       .source = bind_strided(builder, ACCESS_READ, source)};
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        arguments.period[dim] = (u32)result->ne[dim];
        arguments.repeats[dim] = divisor_of(source->ne[dim] / result->ne[dim]);
    }
    struct dispatch dispatch = {.kernel = {&shader_repeat_back}, WITH_ARGUMENTS(arguments)};
    if (!walk_teams(builder, view.extent, value_elements(source) / value_elements(result), &dispatch,
                    &arguments.shape)) {
        return false;
    }
    builder_emit(builder, &dispatch);
    return true;
}

bool lower_repeat_back(struct builder *builder, struct node *node) {
    const struct value *source = node_source(node, 0);
    return builder_require_type(builder, node->result, GGML_TYPE_F32, "the result") &&
           builder_require_type(builder, source, GGML_TYPE_F32, "the source") &&
           (!value_is_empty(source) || builder_decline(builder, "the source is empty")) &&
           emit_repeat_back(builder, source, node->result);
}

bool lower_cross_entropy(struct builder *builder, struct node *node) {
    const struct value *logits = node_source(node, 0);
    const struct rows rows = {CROSS_ENTROPY_OF_ROWS, 1 / (float)value_rows(logits), logits,
                              node_source(node, 1)};
    const struct value losses = builder_temporary_value(
        builder, GGML_TYPE_F32, (int64_t[]){1, logits->ne[1], logits->ne[2], logits->ne[3]});
    return builder_require_type(builder, node->result, GGML_TYPE_F32, "the result") &&
           emit_rows(builder, &rows, &losses) && emit_repeat_back(builder, &losses, node->result);
}

bool lower_get_rows_back(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *source = node_source(node, 0),
                       *indices = node_source(node, 1);
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_float(builder, source, "the source") ||
        !builder_require_type(builder, indices, GGML_TYPE_I32, "the list of indices") ||
        !builder_require_few_terms(builder, indices->ne[0])) {
        return false;
    }
    if (source->ne[1] < indices->ne[0]) {
        return builder_decline(builder, "there are more indices than rows");
    }
    const get_rows_back_arguments arguments = {.result = bind_strided(builder, ACCESS_WRITE, result),
                                               .source = bind_strided(builder, ACCESS_READ, source),
                                               .indices = bind_value(builder, ACCESS_READ, indices),
                                               .index_stride = indices->nb[0],
                                               .index_report = builder_index_report(builder),
                                               .columns = (u32)result->ne[0],
                                               .rows = (u32)result->ne[1],
                                               .count = (u32)indices->ne[0]};
    const uint32_t threads =
        builder_threads(builder, min_u64(power_of_two_at_least(arguments.columns), GET_ROWS_BACK_THREADS));
    builder_emit(builder, &(struct dispatch){.kernel = {&shader_get_rows_back,
                                                        threads,
                                                        {[GET_ROWS_BACK_TYPE_CONSTANT] = source->type}},
                                             .grid = {divide_up(arguments.columns, threads), arguments.rows},
                                             WITH_ARGUMENTS(arguments),
                                             .flops = (uint64_t)value_elements(result) * arguments.count});
    return true;
}

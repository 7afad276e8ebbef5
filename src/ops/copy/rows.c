// GET_ROWS from any weight format or an i32 table, and SET_ROWS into floats or the block types of a KV cache.
#include "kernel/element.h"
#include "kernel/get_rows.h"
#include "ops/copy/copy.h"
#include "ops/copy/quantize.h"
#include "ops/table.h"
#include "shaders.h"

bool lower_get_rows(struct builder *builder, struct node *node) {
    const struct value *result = node->result;
    const struct value *indices = node_source(node, 1);
    const struct value *table = node_source(node, 0);
    const bool integers = table->type == GGML_TYPE_I32;
    if (!builder_require_type(builder, indices, GGML_TYPE_I32, "the index list") ||
        !builder_require_type(builder, result, integers ? GGML_TYPE_I32 : GGML_TYPE_F32, "the result")) {
        return false;
    }
    if (!value_is_contiguous(result) || value_is_empty(table)) {
        return builder_decline(builder, "the result is not contiguous, or the table is empty");
    }
    return emit_get_rows(builder, table, indices, value_range(result));
}

static bool lower_quantized(struct builder *builder, const struct value *target, const struct value *source,
                            const struct view *indices) {
    struct quantization quantization;
    if (!quantization_prepare(builder, target, source, &quantization)) {
        return false;
    }
    quantization.indices = indices;
    quantization_emit(builder, &quantization);
    return true;
}

bool lower_set_rows(struct builder *builder, struct node *node) {
    const struct value *target = node->result, *source = node_source(node, 0),
                       *indices = node_source(node, 1);
    node_source(node, 2); // the target, of which the result is a view
    if (!indices) {
        return builder_decline(builder, "the indices are missing");
    }
    if (!builder_require_float(builder, source, "the source") ||
        (indices->type != GGML_TYPE_I32 &&
         !builder_require_type(builder, indices, GGML_TYPE_I64, "the indices"))) {
        return false;
    }
    if (value_is_empty(source)) {
        return true;
    }
    const struct view views[] = {view_of(source), view_of(target)};
    const struct view index_view = {indices->type,
                                    value_address(indices),
                                    {1, indices->ne[0], indices->ne[1], indices->ne[2]},
                                    {0, indices->nb[0], indices->nb[1], indices->nb[2]}};
    if (!element_is_float(target->type)) {
        return lower_quantized(builder, target, source, &index_view);
    }
    const uint32_t width = views_width(views, COUNT_OF(views));
    set_rows_arguments arguments = {.target = bind_view(builder, ACCESS_WRITE, &views[1]),
                                    .source = bind_view(builder, ACCESS_READ, &views[0]),
                                    .indices = bind_repeating(builder, &index_view),
                                    .index_report = builder_index_report(builder),
                                    .target_rows = target->ne[1]};
    struct dispatch dispatch = {
        .kernel = {&shader_set_rows,
                   .constants = {[SET_ROWS_SOURCE_TYPE_CONSTANT] = source->type,
                                 [SET_ROWS_TARGET_TYPE_CONSTANT] = target->type,
                                 [SET_ROWS_WIDTH_CONSTANT] = width,
                                 [SET_ROWS_INDICES_64_BIT_CONSTANT] = indices->type == GGML_TYPE_I64}},
        WITH_ARGUMENTS(arguments),
        .bytes = value_elements(source) * (ggml_type_size(source->type) + ggml_type_size(target->type))};
    arguments.shape = walk_elements(builder, views[0].extent, width, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}

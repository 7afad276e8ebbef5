// SET_ROWS, into floats or into the block types of a KV cache.
#include "kernel/element.h"
#include "ops/copy/copy.h"
#include "ops/copy/quantize.h"
#include "ops/table.h"
#include "shaders.h"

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
    if (!builder_require_float(builder, source, "the source") ||
        ((!indices || indices->type != GGML_TYPE_I32) &&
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
    set_rows_arguments arguments = {.target = view_strided(&views[1]),
                                    .source = view_strided(&views[0]),
                                    .indices = repeating_of(&index_view),
                                    .index_report = builder_index_report(builder),
                                    .target_rows = target->ne[1]};
    struct dispatch dispatch = {
        .kernel = {&shader_set_rows,
                   .constants = {source->type, target->type, width, indices->type == GGML_TYPE_I64}},
        WITH_ARGUMENTS(arguments),
        .reads = {value_range(source), value_range(indices)},
        .writes = {value_range(target)},
        .bytes = value_elements(source) * (ggml_type_size(source->type) + ggml_type_size(target->type))};
    arguments.shape = walk_elements(builder, views[0].extent, width, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}

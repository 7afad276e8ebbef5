#include "ops/copy/set_rows.h"

#include "ops/copy/copy.h"
#include "ops/copy/quantize.h"
#include "ops/element.h"
#include "ops/table.h"
#include "shaders.h"

static bool read_operands(struct planner *planner, struct node *node, struct set_rows *set_rows) {
    *set_rows = (struct set_rows){
        .source = node_source(node, 0), .indices = node_source(node, 1), .target = node_source(node, 2)};
    if (!planner_require_float(planner, set_rows->source, "the source")) {
        return false;
    }
    return (set_rows->indices && set_rows->indices->type == GGML_TYPE_I32) ||
           planner_require_type(planner, set_rows->indices, GGML_TYPE_I64, "the indices");
}

bool set_rows_read(struct planner *planner, struct node *node, struct set_rows *set_rows) {
    return read_operands(planner, node, set_rows) &&
           planner_require_float(planner, node->tensor, "the target");
}

static bool plan_quantized(struct planner *planner, const struct ggml_tensor *target,
                           const struct ggml_tensor *source, const struct view *indices) {
    struct quantization quantization;
    if (!quantization_prepare(planner, target, source, &quantization)) {
        return false;
    }
    quantization.indices = indices;
    quantization_emit(planner, &quantization);
    return true;
}

bool plan_set_rows(struct planner *planner, struct node *node) {
    struct set_rows set_rows;
    if (!read_operands(planner, node, &set_rows)) {
        return false;
    }
    const struct ggml_tensor *target = node->tensor, *source = set_rows.source, *indices = set_rows.indices;
    if (ggml_is_empty(source)) {
        return true;
    }
    const struct view views[] = {view_of(source), view_of(target)};
    const struct view index_view = {indices->type,
                                    tensor_address(indices),
                                    {1, indices->ne[0], indices->ne[1], indices->ne[2]},
                                    {0, indices->nb[0], indices->nb[1], indices->nb[2]}};
    if (!element_is_float(target->type)) {
        return plan_quantized(planner, target, source, &index_view);
    }
    const uint32_t width = views_width(views, COUNT_OF(views));
    set_rows_arguments arguments = {.target = view_strided(&views[1]),
                                    .source = view_strided(&views[0]),
                                    .indices = repeating_of(&index_view),
                                    .index_report = planner_index_report(planner),
                                    .target_rows = target->ne[1]};
    struct dispatch dispatch = {
        .kernel = {&shader_set_rows,
                   .constants = {source->type, target->type, width, indices->type == GGML_TYPE_I64}},
        WITH_ARGUMENTS(arguments),
        .reads = {tensor_range(source), tensor_range(indices)},
        .writes = {tensor_range(target)},
        .bytes = ggml_nelements(source) * (ggml_type_size(source->type) + ggml_type_size(target->type))};
    arguments.shape = walk_elements(planner, views[0].extent, width, &dispatch);
    planner_emit(planner, &dispatch);
    return true;
}

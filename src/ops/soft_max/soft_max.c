#include "ops/soft_max/soft_max.h"

#include "ops/table.h"
#include "shaders.h"

static bool check_mask(struct planner *planner, const struct ggml_tensor *mask,
                       const struct ggml_tensor *result) {
    if (mask->type != GGML_TYPE_F16 && !planner_require_type(planner, mask, GGML_TYPE_F32, "the mask")) {
        return false;
    }
    return (mask->ne[0] == result->ne[0] && mask->ne[1] >= result->ne[1] && !ggml_is_empty(mask)) ||
           planner_decline(planner, "the mask does not cover the rows");
}

static bool check_sinks(struct planner *planner, const struct ggml_tensor *sinks, int64_t heads) {
    return planner_require_type(planner, sinks, GGML_TYPE_F32, "the sinks") &&
           ((sinks->ne[0] == heads && ggml_is_contiguous(sinks)) ||
            planner_decline(planner, "the sinks are not one packed value for each head"));
}

bool plan_soft_max(struct planner *planner, struct node *node) {
    const struct ggml_tensor *result = node->tensor, *source = node_source(node, 0);
    const struct ggml_tensor *mask = node_source(node, 1), *sinks = node_source(node, 2);
    if (!planner_require_type(planner, result, GGML_TYPE_F32, "the result") ||
        !planner_require_type(planner, source, GGML_TYPE_F32, "the source") ||
        (mask && !check_mask(planner, mask, result)) ||
        (sinks && !check_sinks(planner, sinks, result->ne[2])) ||
        !planner_require_walkable_rows(planner, result->ne[0])) {
        return false;
    }
    const float max_bias = node_float(node, 1);
    const struct view views[] = {view_of(result), view_of(source), view_of(mask ? mask : source)};
    soft_max_arguments arguments = {.result = view_strided(&views[0]),
                                    .source = view_strided(&views[1]),
                                    .mask = view_strided(&views[2]),
                                    .mask_heads = divisor_of(views[2].extent[2]),
                                    .mask_batches = divisor_of(views[2].extent[3]),
                                    .sinks = tensor_address(sinks),
                                    .scale = node_float(node, 0),
                                    .max_bias = max_bias > 0 ? max_bias : 0,
                                    .leading_heads = power_of_two_at_least(result->ne[2] + 1) / 2};
    struct dispatch dispatch = {
        .kernel = {&shader_soft_max, .constants = {[3] = mask != NULL, views[2].type}},
        WITH_ARGUMENTS(arguments),
        .reads = {tensor_range(source), tensor_range(mask), tensor_range(sinks)},
        .writes = {tensor_range(result)}};
    arguments.shape =
        walk_rows(planner, views[0].extent, views_width(views, COUNT_OF(views)) == 4, &dispatch);
    planner_emit(planner, &dispatch);
    return true;
}

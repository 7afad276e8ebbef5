#include "ops/soft_max/soft_max.h"

#include "ops/table.h"
#include "shaders.h"

static bool check_mask(struct builder *builder, const struct value *mask, const struct value *result) {
    if (mask->type != GGML_TYPE_F16 && !builder_require_type(builder, mask, GGML_TYPE_F32, "the mask")) {
        return false;
    }
    return (mask->ne[0] == result->ne[0] && mask->ne[1] >= result->ne[1] && !value_is_empty(mask)) ||
           builder_decline(builder, "the mask does not cover the rows");
}

static bool check_sinks(struct builder *builder, const struct value *sinks, int64_t heads) {
    return builder_require_type(builder, sinks, GGML_TYPE_F32, "the sinks") &&
           ((sinks->ne[0] == heads && value_is_contiguous(sinks)) ||
            builder_decline(builder, "the sinks are not one packed value for each head"));
}

bool lower_soft_max(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *source = node_source(node, 0);
    const struct value *mask = node_source(node, 1), *sinks = node_source(node, 2);
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_type(builder, source, GGML_TYPE_F32, "the source") ||
        (mask && !check_mask(builder, mask, result)) ||
        (sinks && !check_sinks(builder, sinks, result->ne[2])) ||
        !builder_require_walkable_rows(builder, result->ne[0])) {
        return false;
    }
    const float max_bias = node_float(node, 1);
    const struct view views[] = {view_of(result), view_of(source), view_of(mask ? mask : source)};
    soft_max_arguments arguments = {.result = bind_view(builder, ACCESS_WRITE, &views[0]),
                                    .source = bind_view(builder, ACCESS_READ, &views[1]),
                                    .mask = mask ? bind_view(builder, ACCESS_READ, &views[2]) : (strided){0},
                                    .mask_heads = divisor_of(views[2].extent[2]),
                                    .mask_batches = divisor_of(views[2].extent[3]),
                                    .sinks = bind_value(builder, ACCESS_READ, sinks),
                                    .scale = node_float(node, 0),
                                    .max_bias = max_bias > 0 ? max_bias : 0,
                                    .leading_heads = power_of_two_at_least(result->ne[2] + 1) / 2};
    struct dispatch dispatch = {
        .kernel = {&shader_soft_max, .constants = {[SOFT_MAX_HAS_MASK_CONSTANT] = mask != NULL,
                                                   [SOFT_MAX_MASK_TYPE_CONSTANT] = views[2].type}},
        WITH_ARGUMENTS(arguments)};
    arguments.shape = walk_rows(builder, views[0].extent, views_width(views, COUNT_OF(views)) == 4,
                                ROW_MOST_HELD_VEC4S, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}

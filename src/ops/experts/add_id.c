#include "ops/experts/experts.h"
#include "ops/table.h"
#include "shaders.h"

bool plan_add_id(struct planner *planner, struct node *node) {
    const struct ggml_tensor *result = node->tensor, *source = node_source(node, 0);
    const struct ggml_tensor *biases = node_source(node, 1), *ids = node_source(node, 2);
    if (!planner_require_type(planner, result, GGML_TYPE_F32, "the result") ||
        !planner_require_type(planner, source, GGML_TYPE_F32, "the source") ||
        !planner_require_type(planner, biases, GGML_TYPE_F32, "the biases") ||
        !planner_require_type(planner, ids, GGML_TYPE_I32, "the ids")) {
        return false;
    }
    const struct view views[] = {view_of(result), view_of(source), view_of(biases)};
    const uint32_t width = views_width(views, COUNT_OF(views));
    add_id_arguments arguments = {.result = tensor_strided(result),
                                  .source = tensor_strided(source),
                                  .biases = tensor_strided(biases),
                                  .ids = tensor_strided(ids),
                                  .experts = biases->ne[1]};
    struct dispatch dispatch = {.kernel = {&shader_add_id, .constants = {width}},
                                WITH_ARGUMENTS(arguments),
                                .reads = {tensor_range(source), tensor_range(biases), tensor_range(ids)},
                                .writes = {tensor_range(result)},
                                .bytes = 3 * ggml_nbytes(result)};
    arguments.shape = walk_elements(planner, views[0].extent, width, &dispatch);
    planner_emit(planner, &dispatch);
    return true;
}

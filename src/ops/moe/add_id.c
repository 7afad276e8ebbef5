#include "ops/moe/moe.h"
#include "ops/table.h"
#include "shaders.h"

bool lower_add_id(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *source = node_source(node, 0);
    const struct value *biases = node_source(node, 1), *ids = node_source(node, 2);
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_type(builder, source, GGML_TYPE_F32, "the source") ||
        !builder_require_type(builder, biases, GGML_TYPE_F32, "the biases") ||
        !builder_require_type(builder, ids, GGML_TYPE_I32, "the ids")) {
        return false;
    }
    const struct view views[] = {view_of(result), view_of(source), view_of(biases)};
    const uint32_t width = views_width(views, COUNT_OF(views));
    add_id_arguments arguments = {.result = bind_strided(builder, ACCESS_WRITE, result),
                                  .source = bind_strided(builder, ACCESS_READ_IN_PLACE, source),
                                  .biases = bind_strided(builder, ACCESS_READ, biases),
                                  .ids = bind_strided(builder, ACCESS_READ, ids),
                                  .experts = biases->ne[1]};
    struct dispatch dispatch = {.kernel = {&shader_add_id, .constants = {[MOE_WIDTH_CONSTANT] = width}},
                                WITH_ARGUMENTS(arguments),
                                .bytes = 3 * value_bytes(result)};
    arguments.shape = walk_elements(builder, views[0].extent, width, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}

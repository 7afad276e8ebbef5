// OPT_STEP_SGD and OPT_STEP_ADAMW. The result is a view of the weights, and AdamW writes its moments as well.
#include "ops/optimiser/optimiser.h"

#include "ops/table.h"
#include "shaders.h"

#define SGD_PARAMETERS 2
#define ADAMW_PARAMETERS 7

bool lower_optimiser_step(struct builder *builder, struct node *node) {
    const int moments = node->op == OP_OPT_STEP_ADAMW ? 2 : 0;
    const struct value *result = node->result, *parameters = node_source(node, 2 + moments);
    for (int slot = 0; slot < 2 + moments; slot++) {
        if (!builder_require_type(builder, node_source(node, slot), GGML_TYPE_F32, "an operand")) {
            return false;
        }
    }
    if (!value_is_f32_array(parameters, moments ? ADAMW_PARAMETERS : SGD_PARAMETERS)) {
        return builder_decline(builder, "the parameters are not packed f32");
    }
    const struct view weights = view_of(result);
    optimiser_arguments arguments = {.weights = bind_view(builder, ACCESS_READ_WRITE, &weights),
                                     .gradient = bind_strided(builder, ACCESS_READ, node_source(node, 1)),
                                     .parameters = bind_value(builder, ACCESS_READ, parameters)};
    for (int i = 0; i < moments; i++) {
        arguments.moments[i] = bind_strided(builder, ACCESS_READ_WRITE, node_source(node, 2 + i));
    }
    struct dispatch dispatch = {
        .kernel = {&shader_optimiser_step, .constants = {[OPTIMISER_IS_ADAMW_CONSTANT] = moments > 0}},
        WITH_ARGUMENTS(arguments)};
    arguments.shape = walk_elements(builder, weights.extent, 1, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}

// GROUP_NORM, as a NORM whose rows are the groups.
#include "ops/table.h"

// `groups` groups of `length` elements in every batch, from element `first` on.
static struct ggml_tensor groups_as_rows(const struct ggml_tensor *tensor, int64_t first, int64_t length,
                                         int64_t groups) {
    return (struct ggml_tensor){.type = GGML_TYPE_F32,
                                .ne = {length, groups, 1, tensor->ne[3]},
                                .nb = {sizeof(float), length * sizeof(float), tensor->nb[3], tensor->nb[3]},
                                .data = tensor->data ? (float *)tensor->data + first : NULL};
}

static bool normalise(struct planner *planner, struct node *node, int64_t first, int64_t length,
                      int64_t groups) {
    struct ggml_tensor source = groups_as_rows(node_source(node, 0), first, length, groups);
    struct ggml_tensor result = groups_as_rows(node->tensor, first, length, groups);
    result.op = GGML_OP_NORM;
    result.src[0] = &source;
    result.op_params[0] = node_word(node, 1); // epsilon
    return ggml_is_empty(&result) || plan_norm(planner, &(struct node){.tensor = &result});
}

bool plan_group_norm(struct planner *planner, struct node *node) {
    const struct ggml_tensor *result = node->tensor, *source = node_source(node, 0);
    const int32_t groups = node_word(node, 0);
    if (!planner_require_type(planner, result, GGML_TYPE_F32, "the result") ||
        !planner_require_type(planner, source, GGML_TYPE_F32, "the source")) {
        return false;
    }
    if (groups < 1 || !ggml_is_contiguous(source) || !ggml_is_contiguous(result)) {
        return planner_decline(planner, "there is no group, or a tensor is not contiguous");
    }
    // The last group takes the channels that are left.
    const int64_t channel = source->ne[0] * source->ne[1], batch = channel * source->ne[2];
    const int64_t length = channel * (int64_t)divide_up(source->ne[2], groups);
    return normalise(planner, node, 0, length, batch / length) &&
           normalise(planner, node, batch - batch % length, batch % length, 1);
}

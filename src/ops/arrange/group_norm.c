// GROUP_NORM, as a NORM whose rows are the groups.
#include "ops/table.h"

// `groups` groups of `length` elements in every batch, from element `first` on.
static struct value groups_as_rows(const struct value *tensor, int64_t first, int64_t length,
                                   int64_t groups) {
    return (struct value){.type = GGML_TYPE_F32,
                          .ne = {length, groups, 1, tensor->ne[3]},
                          .nb = {sizeof(float), length * sizeof(float), tensor->nb[3], tensor->nb[3]},
                          .data = tensor->data ? (float *)tensor->data + first : NULL};
}

static bool normalise(struct builder *builder, struct node *node, int64_t first, int64_t length,
                      int64_t groups) {
    struct value source = groups_as_rows(node_source(node, 0), first, length, groups);
    struct value result = groups_as_rows(node->result, first, length, groups);
    result.op = OP_NORM;
    result.src[0] = &source;
    result.op_params[0] = node_word(node, 1); // epsilon
    return value_is_empty(&result) || lower_norm(builder, &(struct node){.tensor = &result});
}

bool lower_group_norm(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *source = node_source(node, 0);
    const int32_t groups = node_word(node, 0);
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_type(builder, source, GGML_TYPE_F32, "the source")) {
        return false;
    }
    if (groups < 1 || !value_is_contiguous(source) || !value_is_contiguous(result)) {
        return builder_decline(builder, "there is no group, or a tensor is not contiguous");
    }
    // The last group takes the channels that are left.
    const int64_t channel = source->ne[0] * source->ne[1], batch = channel * source->ne[2];
    const int64_t length = channel * (int64_t)divide_up(source->ne[2], groups);
    return normalise(builder, node, 0, length, batch / length) &&
           normalise(builder, node, batch - batch % length, batch % length, 1);
}

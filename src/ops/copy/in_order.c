// A CONT that keeps its source's bytes in their order, as after a permutation of dimensions of extent 1. The
// node before it then writes straight to its result.
#include "ops/fusion.h"
#include "ops/table.h"

bool fuse_result_in_order(struct planner *planner, struct node *node) {
    const struct ggml_tensor *source = node_source(node, 0), *result = node->tensor;
    const struct ggml_tensor *computed = tensor_behind_views(source);
    // Other ops may be roots of fusions that save more.
    if ((computed->op != GGML_OP_MUL_MAT && computed->op != GGML_OP_TOP_K) || source->type != result->type ||
        computed->type != result->type || !ggml_is_contiguous(source) || !ggml_is_contiguous(computed) ||
        !ggml_is_contiguous(result) || ggml_nelements(source) != ggml_nelements(computed)) {
        return false;
    }
    struct node *producer = fusion_absorb_producer(planner, source, source->op);
    while (producer && producer->tensor != computed) {
        source = node_source(producer, 0);
        producer = fusion_absorb_producer(planner, source, source->op);
    }
    if (!producer) {
        return false;
    }
    struct ggml_tensor redirected = *computed;
    redirected.data = result->data;
    producer->tensor = &redirected;
    const bool planned = table_find_op(computed->op)(planner, producer);
    producer->tensor = computed;
    return planned;
}

#include "ops/draft.h"

static struct node *absorb(struct planner *planner, const struct ggml_tensor *tensor, bool is_result) {
    struct fusion *fusion = planner->fusion;
    for (int i = 0; i < fusion->member_count; i++) {
        if (fusion->members[i].node.tensor == tensor) {
            fusion->members[i].is_result |= is_result;
            return &fusion->members[i].node;
        }
    }
    if (fusion->member_count == FUSION_MAX_NODES || !fusion->graph->is_free(fusion->graph, tensor)) {
        return NULL;
    }
    struct fusion_member *member = &fusion->members[fusion->member_count++];
    *member = (struct fusion_member){.node.tensor = tensor, .is_result = is_result};
    return &member->node;
}

struct node *fusion_absorb_producer(struct planner *planner, const struct ggml_tensor *tensor,
                                    enum ggml_op op) {
    return tensor && tensor->op == op ? absorb(planner, tensor, false) : NULL;
}

struct node *fusion_absorb_reshaped_producer(struct planner *planner, const struct ggml_tensor *tensor,
                                             enum ggml_op op) {
    const int members_before = planner->fusion->member_count;
    while (fusion_absorb_producer(planner, tensor, GGML_OP_RESHAPE)) {
        tensor = tensor->src[0];
    }
    struct node *producer = fusion_absorb_producer(planner, tensor, op);
    if (!producer) {
        planner->fusion->member_count = members_before;
    }
    return producer;
}

struct node *fusion_absorb_reader(struct planner *planner, const struct ggml_tensor *reader) {
    return reader ? absorb(planner, reader, true) : NULL;
}

int fusion_readers(struct planner *planner, const struct ggml_tensor *tensor,
                   const struct ggml_tensor **readers, int capacity) {
    const struct fusion_graph *graph = planner->fusion->graph;
    return graph->readers(graph, tensor, readers, capacity);
}

void fusion_allow_sharing(struct planner *planner, const struct ggml_tensor *producer) {
    struct fusion *fusion = planner->fusion;
    for (int i = 0; i < fusion->member_count; i++) {
        fusion->members[i].is_shared |= fusion->members[i].node.tensor == producer;
    }
}

void fusion_allow_overlap(struct planner *planner, const struct ggml_tensor *input) {
    struct fusion *fusion = planner->fusion;
    if (fusion && input && fusion->may_overlap_count < FUSION_MAX_NODES) {
        fusion->may_overlap[fusion->may_overlap_count++] = input;
    }
}

void fusion_allow_in_place(struct planner *planner, const struct ggml_tensor *input,
                           const struct ggml_tensor *result) {
    if (input && tensors_coincide(input, result)) {
        fusion_allow_overlap(planner, input);
    }
}

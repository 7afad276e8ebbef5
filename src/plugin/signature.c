#include "plugin/signature.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

// Addresses alone do not tell which node feeds which, since memory is reused. Where a tensor's struct lies in
// host memory, relative to the graph's first node, does.
struct signed_tensor {
    uint64_t identity, view_of, address, owner_address;
    uint32_t type, slot;
    int64_t ne[GGML_MAX_DIMS];
    size_t nb[GGML_MAX_DIMS];
};

struct signed_node {
    int32_t op, flags, use_count, tensor_count;
    int32_t words[GGML_MAX_OP_PARAMS / sizeof(int32_t)];
    struct signed_tensor tensors[1 + GGML_MAX_SRC];
};

static void add_tensor(struct signed_node *node, const struct ggml_tensor *tensor, int slot,
                       uintptr_t origin) {
    struct signed_tensor *added = &node->tensors[node->tensor_count++];
    *added = (struct signed_tensor){.identity = (uintptr_t)tensor - origin,
                                    .view_of =
                                        tensor->view_src ? (uintptr_t)tensor->view_src - origin : UINT64_MAX,
                                    .address = (uintptr_t)tensor->data,
                                    .owner_address = tensor->view_src ? (uintptr_t)tensor->view_src->data : 0,
                                    .type = tensor->type,
                                    .slot = (uint32_t)slot};
    memcpy(added->ne, tensor->ne, sizeof added->ne);
    memcpy(added->nb, tensor->nb, sizeof added->nb);
}

struct signature signature_of(const struct ggml_cgraph *graph) {
    XXH3_state_t state;
    XXH3_128bits_reset(&state);
    for (int i = 0; i < graph->n_nodes; i++) {
        const struct ggml_tensor *tensor = graph->nodes[i];
        struct signed_node node;
        node.op = (int32_t)tensor->op;
        node.flags = tensor->flags;
        node.use_count = graph->use_counts ? ggml_node_get_use_count(graph, i) : 0;
        node.tensor_count = 0;
        memcpy(node.words, tensor->op_params, sizeof node.words);
        add_tensor(&node, tensor, -1, (uintptr_t)graph->nodes[0]);
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            if (tensor->src[slot]) {
                add_tensor(&node, tensor->src[slot], slot, (uintptr_t)graph->nodes[0]);
            }
        }
        XXH3_128bits_update(&state, &node,
                            offsetof(struct signed_node, tensors) + node.tensor_count * sizeof *node.tensors);
    }
    const XXH128_hash_t hash = XXH3_128bits_digest(&state);
    return (struct signature){{hash.low64, hash.high64}};
}

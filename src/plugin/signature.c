#include "plugin/signature.h"

#include "kernel/node.h"

static void sign(struct signature *signature, uint64_t word) {
    signature->halves[0] = hash_mix(signature->halves[0], word);
    signature->halves[1] = hash_mix(signature->halves[1] + signature->halves[0], ~word);
}

// Addresses alone do not tell which node feeds which, since memory is reused. Where a source lies in the
// host's memory, relative to its reader, does.
struct signature signature_of(const struct graph *graph) {
    struct signature signature = {{(uint64_t)graph->node_count}};
    for (int i = 0; i < graph->node_count; i++) {
        const struct ggml_tensor *node = graph->nodes[i];
        uint64_t words[NODE_WORDS / 2];
        memcpy(words, node->op_params, sizeof words);
        for (size_t word = 0; word < COUNT_OF(words); word++) {
            sign(&signature, words[word]);
        }
        sign(&signature, (uint64_t)node->op << 32 | (uint32_t)node->flags);
        sign(&signature, (uint64_t)graph->use_count(graph, i) << 1 | (node->view_src != NULL));
        sign(&signature, tensor_hash_layout(tensor_address(node), node));
        sign(&signature, (uintptr_t)node - (uintptr_t)graph->nodes[0]);
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            const struct ggml_tensor *source = node->src[slot];
            if (source) {
                sign(&signature,
                     tensor_hash_layout(hash_mix((uint64_t)slot, tensor_address(source)), source));
                sign(&signature, (uintptr_t)source - (uintptr_t)node);
            }
        }
    }
    return signature;
}

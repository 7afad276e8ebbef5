#include "plugin/alloc_deps.h"

#include "ggml-impl.h"
#include "plugin/import.h"
#include "plugin/modes.h"
#include "plugin/tensor_map.h"

// Of a prologue: the nodes on a path through it, and the tensors that it reads.
#define MOST_DEPTH 5
#define MOST_SOURCES 4

// A split's inputs and results cannot leave their homes, so a fusion is lost if ggml lays a result over an
// input. This keeps the inputs allocated to the split's end, except the scheduler's copies of weights, which
// are large.
static void keep_inputs(const struct ggml_cgraph *split,
                        const struct ggml_backend_graph_optimize_params *parameters) {
    struct tensor_map seen;
    const bool has_room = tensor_map_init(&seen, split);
    for (int i = 0; has_room && i < split->n_nodes; i++) {
        const struct ggml_tensor *node = split->nodes[i];
        const enum op op = tensor_op(node);
        tensor_map_entry(&seen, node)->is_node = true;
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            struct ggml_tensor *source = node->src[slot];
            struct tensor_entry *entry = source && !source->data ? tensor_map_entry(&seen, source) : NULL;
            const bool may_be_weights = entry && slot == 0 && (op == OP_MUL_MAT || op == OP_MUL_MAT_ID) &&
                                        !(source->flags & GGML_TENSOR_FLAG_INPUT);
            if (entry && !entry->is_node && !may_be_weights && entry->use_count++ == 0) {
                parameters->add_alloc_dep(parameters->user_data, source, split->nodes[split->n_nodes - 1]);
            }
        }
    }
    tensor_map_finish(&seen);
}

struct sources {
    struct ggml_tensor *tensors[MOST_SOURCES];
    int count;
};

static bool is_read_through(enum op op) {
    return op == OP_CONCAT || op == OP_RMS_NORM || op == OP_MUL || op == OP_UNARY || op == OP_RESHAPE;
}

// Lists the activations that a fused reader of `tensor` loads in its place.
static void find_sources(struct ggml_tensor *tensor, int depth, struct sources *sources) {
    if (depth < MOST_DEPTH && is_read_through(tensor_op(tensor))) {
        for (int slot = 0; slot < 2 && tensor->src[slot]; slot++) {
            find_sources(tensor->src[slot], depth + 1, sources);
        }
    } else if (!tensor->data && sources->count < MOST_SOURCES) {
        sources->tensors[sources->count++] = tensor;
    }
}

// A prologue reads several tensors later than the unfused graph does. If ggml laid a result over one of them,
// it would have to move to the arena, where those of a large micro-batch do not fit.
static void keep_prologue_sources(const struct ggml_cgraph *split,
                                  const struct ggml_backend_graph_optimize_params *parameters) {
    for (int i = 0; i < split->n_nodes; i++) {
        struct ggml_tensor *node = split->nodes[i];
        const enum op op = tensor_op(node);
        struct sources sources = {0};
        if (op == OP_MUL_MAT || op == OP_SSM_CONV) {
            find_sources(node->src[op == OP_MUL_MAT], 0, &sources);
        }
        for (int j = 0; sources.count > 1 && j < sources.count; j++) {
            parameters->add_alloc_dep(parameters->user_data, sources.tensors[j], node);
        }
    }
}

void alloc_deps_add(const struct ggml_cgraph *split,
                    const struct ggml_backend_graph_optimize_params *parameters) {
    if (parameters) {
        keep_inputs(split, parameters);
        keep_prologue_sources(split, parameters);
    }
}

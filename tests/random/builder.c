#include "random/builder.h"

// A positive factor keeps roots, gates and normalised weights in their domains.
#define OVERWRITING_FACTOR 0.5F

static struct ggml_tensor *storage_of(struct ggml_tensor *tensor) {
    return tensor->view_src ? tensor->view_src : tensor;
}

struct ggml_tensor *new_input(struct builder *b, struct description description) {
    struct model_graph *graph = b->graph;
    GGML_ASSERT(graph->input_count < MODEL_MOST_INPUTS);
    struct ggml_tensor *input = described_tensor(b->context, &description);
    ggml_set_input(input);
    graph->input_contents[graph->input_count] = description;
    return graph->inputs[graph->input_count++] = input;
}

struct ggml_tensor *expand(struct builder *b, struct ggml_tensor *node) {
    ggml_build_forward_expand(b->graph->graph, node);
    return node;
}

void add_output(struct builder *b, struct ggml_tensor *tensor) {
    GGML_ASSERT(b->graph->output_count < MODEL_MOST_OUTPUTS);
    ggml_set_output(tensor);
    ggml_set_output(storage_of(tensor));
    b->graph->outputs[b->graph->output_count++] = expand(b, tensor);
}

static void copy_bytes(struct ggml_tensor *result, const struct ggml_tensor *source, int thread, int threads,
                       void *unused) {
    (void)thread, (void)threads, (void)unused;
    memmove(result->data, source->data, ggml_nbytes(result));
}

struct ggml_tensor *copy_on_cpu(struct builder *b, struct ggml_tensor *tensor) {
    return ggml_map_custom1(b->context, tensor, copy_bytes, 1, NULL);
}

// The scheduler copies inputs and the CPU's results to the device, so a write to one would miss its readers.
static bool may_overwrite(const struct builder *b, struct ggml_tensor *tensor) {
    const struct ggml_tensor *storage = tensor ? storage_of(tensor) : NULL;
    return storage && storage->type == GGML_TYPE_F32 && storage->op != GGML_OP_MAP_CUSTOM1 &&
           (storage->op != GGML_OP_NONE || store_holds(b->model->caches, storage));
}

// Later readers have no edge to this write. Only the order of the graph tells that they come after it.
static void overwrite(struct builder *b, struct ggml_tensor *tensor) {
    const bool in_part = one_in(b, 2) && !b->is_ranked;
    if (may_overwrite(b, tensor)) {
        struct ggml_tensor *storage = storage_of(tensor);
        const int64_t skipped = in_part ? ggml_nelements(storage) / 2 : 0;
        struct ggml_tensor *part =
            ggml_view_1d(b->context, storage, ggml_nelements(storage) - skipped, skipped * sizeof(float));
        expand(b, ggml_scale_inplace(b->context, part, OVERWRITING_FACTOR));
    }
}

static void add_reader(struct builder *b, struct ggml_tensor *tensor) {
    add_output(b, one_in(b, 4) ? copy_on_cpu(b, tensor) : ggml_neg(b->context, tensor));
}

void add_late_readers(struct builder *b) {
    while (b->read_late_count > 0) {
        add_reader(b, b->read_late[--b->read_late_count]);
    }
}

struct ggml_tensor *step(struct builder *b, struct ggml_tensor *node) {
    expand(b, node);
    if (choice(b, 100) >= b->disturbed_percent) {
        return node;
    }
    struct ggml_tensor *first_source = node->src[0];
    switch (choice(b, 11)) {
    case 0: add_output(b, node); break;
    case 1: add_reader(b, node); break;
    case 2:
        if (b->read_late_count < MOST_LATE_READERS) {
            b->read_late[b->read_late_count++] = node;
        }
        break;
    case 3: overwrite(b, node); break;
    case 4:
    case 5: overwrite(b, first_source); break;
    case 6: overwrite(b, node->src[1]); break;
    case 7: overwrite(b, first_source->src[0]); break;
    case 8: return expand(b, ggml_scale_inplace(b->context, node, OVERWRITING_FACTOR));
    case 9: return expand(b, ggml_cont(b->context, node));
    default: return ggml_reshape_4d(b->context, node, node->ne[0], node->ne[1], node->ne[2], node->ne[3]);
    }
    return node;
}

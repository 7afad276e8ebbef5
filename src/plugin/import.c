#include "plugin/import.h"

#include "abi/release.h"
#include "plugin/modes.h"
#include "plugin/plugin.h"
#include "plugin/tensor_map.h"
#include "runtime/meaning.h"

_Static_assert(NODE_SOURCES == GGML_MAX_SRC && NODE_WORDS * sizeof(int32_t) == GGML_MAX_OP_PARAMS,
               "a ggml node has another number of sources or op_params");

bool tensor_runs(const struct ggml_tensor *node) {
    return node->flags & GGML_TENSOR_FLAG_COMPUTE && !op_is_idle(tensor_op(node)) && !ggml_is_empty(node);
}

// All but the values. The tensor has passed modes_check.
static struct node node_of(const struct ggml_tensor *tensor) {
    struct node node = {.op = tensor_op(tensor),
                        .name = tensor->name,
                        .description = tensor_op_name(tensor),
                        .tensor = tensor};
    modes_translate(tensor, &node);
    return node;
}

static struct value layout_of(const struct ggml_tensor *tensor) {
    struct value value = {.type = tensor->type, .offset = tensor->view_offs};
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        value.ne[dim] = tensor->ne[dim];
        value.nb[dim] = tensor->nb[dim];
    }
    return value;
}

// ggml_cast lists the result as its own source.
static const struct ggml_tensor *source_of(const struct ggml_tensor *tensor, int slot) {
    return tensor->src[slot] == tensor ? NULL : tensor->src[slot];
}

static bool means_the_same(struct gpu_device *device, const struct node *node, struct error *reason) {
    return !device || release_is_pinned() || meaning_holds(device, node, modes_hash(node), reason);
}

bool tensor_is_accepted(struct builder *builder, const struct ggml_tensor *tensor,
                        struct gpu_device *device) {
    const enum op op = tensor_op(tensor);
    if (op_is_idle(op) || (ggml_is_empty(tensor) && table_find_op(op))) {
        return true;
    }
    builder->has_unknown_mode = !modes_check(tensor, &builder->reason);
    if (builder->has_unknown_mode) {
        return false;
    }
    struct value result = layout_of(tensor), sources[NODE_SOURCES];
    struct node node = node_of(tensor);
    node.result = &result;
    for (int slot = 0; slot < NODE_SOURCES; slot++) {
        if (source_of(tensor, slot)) {
            sources[slot] = layout_of(tensor->src[slot]);
            node.sources[slot] = &sources[slot];
        }
    }
    if (!lower_node(builder, &node)) {
        return false;
    }
    const bool is_same = means_the_same(device, &node, &builder->reason);
    // These are a fork's modes. A CPU backend that computes them otherwise is ignoring them.
    builder->has_unknown_mode = !is_same && op == OP_GATED_DELTA_NET && (node.sources[6] || node.sources[7]);
    return is_same;
}

struct importer {
    struct graph *graph;
    struct gpu_device *device;
    struct tensor_map tensors;
};

// A tensor that is not allocated yet counts from the start of its owner.
static struct range bytes_of(const struct ggml_tensor *tensor) {
    return (struct range){tensor->data ? (uintptr_t)tensor->data : tensor->view_offs, ggml_nbytes(tensor)};
}

// The tensor that owns the bytes. A view that reaches outside its source's stands for itself.
static const struct ggml_tensor *owner_of(const struct ggml_tensor *tensor) {
    return tensor->view_src && range_contains(bytes_of(tensor->view_src), bytes_of(tensor)) ? tensor->view_src
                                                                                            : tensor;
}

// The tensor as it is now. Its storage is an input unless `writer` is its owner and the first to use it.
static struct value *add_value(struct importer *importer, const struct ggml_tensor *tensor,
                               struct node *writer) {
    struct graph *graph = importer->graph;
    const struct ggml_tensor *owner = owner_of(tensor);
    struct tensor_entry *entry = tensor_map_entry(&importer->tensors, owner);
    if (!entry->storage) {
        const uint64_t home = owner->data ? bytes_of(owner).address : unallocated_home(graph->storage_count);
        entry->storage = &graph->storages[graph->storage_count++];
        *entry->storage = (struct storage){.bytes = ggml_nbytes(owner),
                                           .home = home,
                                           .buffer = tensor_span(importer->device, tensor, 0).buffer,
                                           .is_input = !writer || tensor->view_src};
    }
    entry->last_write = writer ? writer : entry->last_write;
    struct value *value = &graph->values[graph->value_count++];
    *value = layout_of(tensor);
    value->storage = entry->storage;
    value->offset = bytes_of(tensor).address - bytes_of(owner).address;
    value->producer = entry->last_write;
    return value;
}

static bool add_node(struct importer *importer, const struct ggml_tensor *tensor, struct error *error) {
    struct error reason;
    reason.text[0] = '\0';
    if (!modes_check(tensor, &reason)) {
        return error_set(error, "%s '%s' is declined: %s", tensor_op_name(tensor), tensor->name, reason.text);
    }
    struct node *node = &importer->graph->nodes[importer->graph->node_count];
    *node = node_of(tensor);
    node->index = importer->graph->node_count++;
    for (int slot = 0; slot <= NODE_SOURCES; slot++) {
        const bool is_result = slot == NODE_SOURCES;
        const struct ggml_tensor *operand = is_result ? tensor : source_of(tensor, slot);
        const struct value *value = operand ? add_value(importer, operand, is_result ? node : NULL) : NULL;
        *(is_result ? &node->result : &node->sources[slot]) = value;
        if (value && importer->device && !value->storage->buffer && !value_is_empty(value)) {
            return error_set(error, "%s '%s' uses '%s', which is not in this device's memory",
                             node->description, node->name, operand->name);
        }
    }
    return means_the_same(importer->device, node, &reason) ||
           error_set(error, "%s '%s' is declined: %s", node->description, node->name, reason.text);
}

static void let_escape(struct importer *importer, const struct ggml_tensor *tensor) {
    struct storage *storage = tensor_map_entry(&importer->tensors, owner_of(tensor))->storage;
    if (storage && !ggml_is_empty(tensor)) {
        storage->escapes = true;
    }
}

// ggml counts a node's uses in the whole graph, of which this may be one split. The last node's sources
// escape too: an evaluation callback reads them, and behind RPC or a meta backend nothing tells that there is
// one.
static void find_escapes(struct importer *importer, const struct ggml_cgraph *source, bool has_sequel) {
    for (int i = 0; i < source->n_nodes; i++) {
        const struct ggml_tensor *tensor = source->nodes[i];
        const int uses = tensor_map_entry(&importer->tensors, tensor)->use_count;
        const bool is_last = i == source->n_nodes - 1 && !has_sequel;
        if (is_last || tensor->flags & ~GGML_TENSOR_FLAG_COMPUTE || uses == 0 || !source->use_counts ||
            ggml_node_get_use_count(source, i) != uses) {
            let_escape(importer, tensor);
        }
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            const struct ggml_tensor *operand = tensor->src[slot];
            if (operand && (is_last || !tensor_map_entry(&importer->tensors, operand)->is_node)) {
                let_escape(importer, operand);
            }
        }
    }
}

// Returns how many values the nodes that run have.
static int count_uses(struct importer *importer, const struct ggml_cgraph *source, int *node_count) {
    int value_count = 0;
    for (int i = 0; i < source->n_nodes; i++) {
        const struct ggml_tensor *tensor = source->nodes[i];
        const bool runs = tensor_runs(tensor);
        tensor_map_entry(&importer->tensors, tensor)->is_node = true;
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            if (tensor->src[slot]) {
                tensor_map_entry(&importer->tensors, tensor->src[slot])->use_count++;
                value_count += runs;
            }
        }
        value_count += runs;
        *node_count += runs;
    }
    return value_count;
}

bool graph_import_part(struct graph *graph, const struct ggml_cgraph *source, bool has_sequel,
                       struct gpu_device *device, struct error *error) {
    struct importer importer = {graph, device};
    int node_count = 0;
    *graph = (struct graph){0};
    bool ok = tensor_map_init(&importer.tensors, source);
    const int value_count = ok ? count_uses(&importer, source, &node_count) : 0;
    ok = ok && graph_init(graph, node_count, value_count);
    for (int i = 0; ok && i < source->n_nodes; i++) {
        ok = !tensor_runs(source->nodes[i]) || add_node(&importer, source->nodes[i], error);
    }
    if (ok) {
        find_escapes(&importer, source, has_sequel);
    }
    tensor_map_finish(&importer.tensors);
    return (ok && graph_link(graph)) || error_set(error, "out of host memory");
}

bool graph_import(struct graph *graph, const struct ggml_cgraph *source, struct gpu_device *device,
                  struct error *error) {
    return graph_import_part(graph, source, false, device, error);
}

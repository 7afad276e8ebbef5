#include "compile/resize.h"

// The new size lies `part` of the `whole` way from the base to the other graph.
struct resizing {
    struct graph *graph;
    const struct graph *base;
    int64_t part, whole, most_cells;
    struct storage **storages; // for each of the base's; NULL until a node uses it
    struct node **nodes;       // for each of the base's; NULL if it is left out
};

int64_t graph_count_tokens(const struct graph *graph) {
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        const struct value *weights = node->sources[0];
        if (node->op == OP_MUL_MAT && value_is_matrix(weights) &&
            weights->storage->home < UNALLOCATED_HOMES) {
            return value_rows(node->sources[1]);
        }
    }
    return 0;
}

// False unless the result is a whole number of at least `least`.
static bool interpolate(const struct resizing *resizing, uint64_t *number, uint64_t other, int64_t least) {
    const int64_t change = ((int64_t)other - (int64_t)*number) * resizing->part;
    const int64_t result = (int64_t)*number + (change ? change / resizing->whole : 0);
    *number = (uint64_t)result;
    return (!change || change % resizing->whole == 0) && result >= least;
}

static bool resize_value(const struct resizing *resizing, struct value *value, const struct value *other) {
    const bool was_packed = value_is_contiguous(value) && value_is_contiguous(other);
    bool ok = value->type == other->type && interpolate(resizing, &value->offset, other->offset, 0);
    for (int dim = 0; ok && dim < GGML_MAX_DIMS; dim++) {
        ok = interpolate(resizing, (uint64_t *)&value->ne[dim], (uint64_t)other->ne[dim], 1) &&
             interpolate(resizing, &value->nb[dim], other->nb[dim], 0);
    }
    return ok && (!was_packed || value_is_contiguous(value));
}

static void limit_cells(const struct resizing *resizing, const struct node *node, struct value operands[]) {
    enum { KEYS = 1, VALUES, MASK };
    if (node->op != OP_FLASH_ATTN_EXT || operands[KEYS].ne[1] <= resizing->most_cells) {
        return;
    }
    struct value *mask = &operands[MASK];
    mask->ne[0] = operands[KEYS].ne[1] = operands[VALUES].ne[1] = resizing->most_cells;
    if (node->sources[MASK]) {
        const struct value packed = value_packed(mask->type, mask->ne, 0);
        *mask = value_laid_over(&packed, mask);
    }
}

// The sources, and then the result.
static const struct value *operand_of(const struct node *node, int slot) {
    return slot < NODE_SOURCES ? node->sources[slot] : node->result;
}

static bool resize_operands(const struct resizing *resizing, const struct node *node,
                            const struct node *other, struct value operands[NODE_SOURCES + 1]) {
    bool ok = node->op == other->op && memcmp(node->words, other->words, sizeof node->words) == 0;
    for (int slot = 0; ok && slot <= NODE_SOURCES; slot++) {
        const struct value *value = operand_of(node, slot), *other_value = operand_of(other, slot);
        operands[slot] = value ? *value : (struct value){0};
        ok = !value == !other_value && (!value || resize_value(resizing, &operands[slot], other_value));
    }
    if (ok) {
        limit_cells(resizing, node, operands);
    }
    return ok;
}

static const struct value *add_value(const struct resizing *resizing, struct value value) {
    struct graph *graph = resizing->graph;
    const struct storage *old = value.storage;
    struct storage **storage = &resizing->storages[old - resizing->base->storages];
    if (!*storage) {
        *storage = &graph->storages[graph->storage_count];
        **storage = (struct storage){.home = unallocated_home(graph->storage_count++) +
                                             old->home % GPU_BUFFER_ALIGNMENT,
                                     .is_input = old->is_input,
                                     .escapes = old->escapes};
    }
    value.storage = *storage;
    value.storage->bytes = max_u64(value.storage->bytes, value.offset + value_bytes(&value));
    value.producer = value.producer ? resizing->nodes[value.producer->index] : NULL;
    graph->values[graph->value_count] = value;
    return &graph->values[graph->value_count++];
}

static void add_node(const struct resizing *resizing, const struct node *old, const struct value operands[]) {
    struct graph *graph = resizing->graph;
    struct node *node = resizing->nodes[old->index] = &graph->nodes[graph->node_count];
    *node = *old;
    node->index = graph->node_count++;
    for (int slot = 0; slot < NODE_SOURCES; slot++) {
        node->sources[slot] = old->sources[slot] ? add_value(resizing, operands[slot]) : NULL;
    }
    node->result = add_value(resizing, operands[NODE_SOURCES]);
}

// What a missing node would write is an input, and what it would read escapes.
static void stand_in_for(const struct resizing *resizing, const struct node *missing) {
    for (int slot = 0; slot <= NODE_SOURCES; slot++) {
        const struct value *value = operand_of(missing, slot);
        struct storage *storage =
            value ? resizing->storages[value->storage - resizing->base->storages] : NULL;
        if (storage) {
            storage->escapes = true;
            storage->is_input |= slot == NODE_SOURCES;
        }
    }
}

bool graph_resize(struct graph *graph, const struct sized_graph *base, const struct sized_graph *other,
                  int64_t tokens, int64_t most_cells) {
    const struct graph *old = &base->graph;
    const struct resizing resizing = {
        graph,
        old,
        tokens - base->tokens,
        other->tokens - base->tokens,
        most_cells,
        (struct storage **)calloc((size_t)old->storage_count + 1, sizeof(struct storage *)),
        (struct node **)calloc((size_t)old->node_count + 1, sizeof(struct node *))};
    const bool ok =
        graph_init(graph, old->node_count, old->value_count) && resizing.storages && resizing.nodes;
    for (int i = 0, j = 0; ok && i < old->node_count; i++) {
        while (j < other->graph.node_count && other->positions[j] < base->positions[i]) {
            j++;
        }
        struct value operands[NODE_SOURCES + 1];
        if (j < other->graph.node_count && other->positions[j] == base->positions[i] &&
            resize_operands(&resizing, &old->nodes[i], &other->graph.nodes[j], operands)) {
            add_node(&resizing, &old->nodes[i], operands);
        }
    }
    for (int i = 0; ok && i < old->node_count; i++) {
        if (!resizing.nodes[i]) {
            stand_in_for(&resizing, &old->nodes[i]);
        }
    }
    free((void *)resizing.storages);
    free((void *)resizing.nodes);
    return ok && graph_link(graph);
}

#include "compile/excerpt.h"

#include "cases/domains.h"
#include "compile/passes.h"

#define MOST_VALUES (GROUP_MAX_MEMBERS * (NODE_SOURCES + 1))

// The values of the group, and for each the first one whose storage it shares in the excerpt.
struct originals {
    const struct node *nodes[GROUP_MAX_MEMBERS];
    const struct value *values[MOST_VALUES];
    int first[MOST_VALUES];
    int node_count, value_count;
};

static int by_index(const void *a, const void *b) {
    return (*(const struct node *const *)a)->index - (*(const struct node *const *)b)->index;
}

static bool is_written(const struct originals *group, const struct value *value) {
    bool found = false;
    for (int i = 0; i < group->node_count; i++) {
        const struct value *result = group->nodes[i]->result;
        found |= result->storage == value->storage && ranges_overlap(value_range(result), value_range(value));
    }
    return found;
}

static bool lies_in(const struct value *value, const struct value *other) {
    return ranges_equal(value_range(other), value_range(value)) ||
           (value_is_contiguous(other) && range_contains(value_range(other), value_range(value)));
}

// Different views of one input get a storage each, so that each can shrink by itself. Parts of an earlier one
// stay so.
static void list_value(struct originals *group, const struct value *value) {
    const int index = group->value_count++;
    const bool is_shared = is_written(group, value);
    group->values[index] = value;
    group->first[index] = index;
    for (int i = index - 1; i >= 0; i--) {
        const struct value *other = group->values[i];
        if (other->storage == value->storage &&
            (is_shared ? is_written(group, other) : lies_in(value, other))) {
            group->first[index] = group->first[i];
        }
    }
}

// Each node's sources, and then its result.
static void list_originals(struct originals *group, const struct member *members, int count) {
    group->node_count = count;
    group->value_count = 0;
    for (int i = 0; i < count; i++) {
        group->nodes[i] = members[i].node;
    }
    qsort((void *)group->nodes, count, sizeof *group->nodes, by_index);
    for (int i = 0; i < count; i++) {
        for (int slot = 0; slot < NODE_SOURCES; slot++) {
            if (group->nodes[i]->sources[slot]) {
                list_value(group, group->nodes[i]->sources[slot]);
            }
        }
        list_value(group, group->nodes[i]->result);
    }
}

// A storage starts at its lowest value, with the same alignment.
static void copy_values(struct graph *graph, const struct originals *group) {
    for (int i = 0; i < group->value_count; i++) {
        uint64_t start = UINT64_MAX;
        for (int other = 0; other < group->value_count; other++) {
            if (group->first[other] == group->first[i]) {
                start = min_u64(start, value_address(group->values[other]));
            }
        }
        struct value *value = &graph->values[graph->value_count++];
        *value = *group->values[i];
        value->offset = value_address(value) - start;
        value->producer = NULL;
        if (group->first[i] == i) {
            value->storage = &graph->storages[graph->storage_count++];
            *value->storage = (struct storage){.home = window_address(i) + start % GPU_BUFFER_ALIGNMENT};
        } else {
            value->storage = graph->values[group->first[i]].storage;
        }
    }
}

// Adds the node, which becomes the producer of the values from `result` on in that storage.
static struct node *add_node(struct graph *graph, struct node node, struct value *result) {
    struct node *added = &graph->nodes[graph->node_count];
    *added = node;
    added->result = result;
    added->last_read = added->index = graph->node_count++;
    added->root = node.op == OP_NONE ? added : NULL;
    for (struct value *value = result; value < graph->values + graph->value_count; value++) {
        value->producer = value->storage == result->storage ? added : value->producer;
    }
    return added;
}

static void add_stubs(struct graph *graph, const struct originals *group) {
    for (int i = 0; i < group->value_count; i++) {
        if (group->first[i] == i && !is_written(group, group->values[i])) {
            struct node *stub = add_node(graph, (struct node){OP_NONE}, &graph->values[i]);
            graph->values[graph->value_count] = graph->values[i];
            stub->result = &graph->values[graph->value_count++];
        }
    }
}

bool excerpt_init(struct excerpt *excerpt, const struct plan *plan, const struct group *group) {
    *excerpt = (struct excerpt){.member_count = group->member_count, .rule = group->rule};
    struct graph *graph = &excerpt->graph;
    struct originals originals;
    list_originals(&originals, &plan->members[group->first_member], group->member_count);
    if (!graph_init(graph, originals.value_count, 2 * originals.value_count)) {
        return false;
    }
    copy_values(graph, &originals);
    add_stubs(graph, &originals);
    excerpt->members = &graph->nodes[graph->node_count];
    struct value *next = graph->values;
    for (int i = 0; i < originals.node_count; i++) {
        struct node node = *originals.nodes[i];
        for (int slot = 0; slot < NODE_SOURCES; slot++) {
            node.sources[slot] = node.sources[slot] ? next++ : NULL;
        }
        struct node *added = add_node(graph, node, next++);
        excerpt->root = originals.nodes[i] == group->root ? added : excerpt->root;
    }
    return graph_link(graph);
}

void excerpt_finish(struct excerpt *excerpt) {
    graph_finish(&excerpt->graph);
}

uint64_t excerpt_place(struct excerpt *excerpt, uint64_t address) {
    const struct graph *graph = &excerpt->graph;
    uint64_t bytes = 0;
    for (struct storage *storage = graph->storages; storage < graph->storages + graph->storage_count;
         storage++) {
        const uint64_t misalignment = storage->home % GPU_BUFFER_ALIGNMENT;
        storage->address = address + bytes + misalignment;
        storage->bytes = 1;
        for (const struct use *use = storage->uses; use < storage->uses + storage->use_count; use++) {
            storage->bytes = max_u64(storage->bytes, use->value->offset + value_bytes(use->value));
        }
        bytes += round_up(misalignment + storage->bytes, GPU_BUFFER_ALIGNMENT);
    }
    return bytes;
}

bool excerpt_lower(struct excerpt *excerpt, struct builder *builder) {
    excerpt->match = (struct match){.members = {{excerpt->root, ROLE_WRITTEN}}, .member_count = 1};
    if (!excerpt->rule) {
        return lower_node(builder, excerpt->root);
    }
    builder->match = &excerpt->match;
    return (lower_fusion(builder, excerpt->rule) && excerpt->match.member_count == excerpt->member_count) ||
           builder_decline(builder, "%s does not match its nodes by themselves", excerpt->rule->name);
}

bool excerpt_writes(const struct excerpt *excerpt, const struct node *member) {
    bool found = false;
    for (int i = 0; i < excerpt->match.member_count; i++) {
        found |= excerpt->match.members[i].node == member && excerpt->match.members[i].role == ROLE_WRITTEN;
    }
    return found;
}

// Indices that must differ need as many rows to choose from.
static bool has_room_for_indices(const struct node *node) {
    bool has_room = true;
    for (int slot = 0; slot < NODE_SOURCES; slot++) {
        struct contents contents;
        if (node->sources[slot] && domain_contents(node, slot, &contents) && contents.fill == FILL_DISTINCT) {
            has_room &= node->sources[slot]->ne[0] <= (int64_t)contents.most + 1;
        }
    }
    return has_room;
}

bool excerpt_list_kernels(struct excerpt *excerpt, const struct target *target, struct kernel_set *kernels) {
    bool ok = true;
    for (int i = 0; i < excerpt->member_count; i++) {
        ok &= has_room_for_indices(&excerpt->members[i]);
    }
    excerpt_place(excerpt, window_address(0));
    kernels->count = 0;
    return ok && excerpt_lower(excerpt, &(struct builder){target, .kernels = kernels});
}

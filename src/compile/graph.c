#include "compile/graph.h"

#include "compile/range_tree.h"

bool graph_init(struct graph *graph, int node_count, int value_count) {
    const size_t values = (size_t)value_count + 1;
    *graph = (struct graph){.nodes = malloc(((size_t)node_count + 1) * sizeof *graph->nodes),
                            .values = malloc(values * sizeof *graph->values),
                            .storages = malloc(values * sizeof *graph->storages),
                            .uses = malloc(values * sizeof *graph->uses)};
    return graph->nodes && graph->values && graph->storages && graph->uses;
}

void graph_finish(struct graph *graph) {
    free(graph->nodes);
    free(graph->values);
    free(graph->storages);
    free(graph->uses);
    *graph = (struct graph){0};
}

static void add_use(struct node *node, const struct value *value) {
    value->storage->uses[value->storage->use_count++] = (struct use){node, value};
}

// A counting sort of the values by storage.
static void list_uses(struct graph *graph) {
    for (int i = 0; i < graph->value_count; i++) {
        graph->values[i].storage->use_count++;
    }
    struct use *next = graph->uses;
    for (struct storage *storage = graph->storages; storage < graph->storages + graph->storage_count;
         storage++) {
        storage->uses = next;
        next += storage->use_count;
        storage->use_count = 0;
    }
    for (struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        add_use(node, node->result);
        node->result->storage->write_count++;
    }
    for (struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (int slot = 0; slot < NODE_SOURCES; slot++) {
            if (node->sources[slot]) {
                add_use(node, node->sources[slot]);
            }
        }
    }
}

// Inputs that are only read may overlap. Any other overlap of two inputs is an alias.
static bool inputs_overlap(const struct graph *graph, struct range_tree *tree) {
    enum { READ = 1, WRITTEN };
    bool overlap = false;
    for (int i = 0; i < graph->storage_count; i++) {
        const struct storage *storage = &graph->storages[i];
        if (storage->is_input) {
            overlap |= range_tree_max(tree, storage_home(storage)) >= (storage->write_count ? READ : WRITTEN);
            range_tree_raise(tree, storage_home(storage), storage->write_count ? WRITTEN : READ);
        }
    }
    return overlap;
}

// Goes backwards, so that the tree holds the first later node that has its result at each byte.
static void find_reuse(struct graph *graph, struct range_tree *tree) {
    for (int turn = 0; turn < 2; turn++) {
        for (int i = graph->storage_count - 1; i >= 0; i--) {
            struct storage *storage = &graph->storages[i];
            if (storage->is_input != (turn == 1)) {
                continue;
            }
            const int reuse = graph->node_count - (int)range_tree_max(tree, storage_home(storage));
            const struct use *last_write =
                &storage->uses[storage->write_count ? storage->write_count - 1 : 0];
            storage->is_reused = reuse < graph->node_count;
            graph->has_hidden_aliases |=
                reuse < storage->uses[storage->use_count - 1].node->index || reuse < last_write->node->index;
            if (!storage->is_input) {
                range_tree_raise(tree, storage_home(storage),
                                 (uint64_t)(graph->node_count - storage->uses->node->index));
            }
        }
    }
}

// The graph knows only of writes to results. So nothing that uses a source which a node writes may move.
static bool shares_written_source(const struct graph *graph) {
    bool shares = false;
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (int slot = 0; slot < NODE_SOURCES; slot++) {
            shares |= op_writes_source(node->op, slot) && node->sources[slot]->storage->use_count > 1;
        }
    }
    return shares;
}

bool graph_link(struct graph *graph) {
    list_uses(graph);
    for (struct storage *storage = graph->storages; storage < graph->storages + graph->storage_count;
         storage++) {
        storage->escapes |= storage->is_input || storage->use_count == storage->write_count;
    }
    struct range_tree tree;
    bool ok = range_tree_init(&tree, (size_t)graph->storage_count);
    for (int i = 0; ok && i < graph->storage_count; i++) {
        range_tree_declare(&tree, storage_home(&graph->storages[i]));
    }
    ok = ok && range_tree_seal(&tree);
    if (ok) {
        graph->has_hidden_aliases |= inputs_overlap(graph, &tree) || shares_written_source(graph);
        range_tree_clear(&tree);
        find_reuse(graph, &tree);
    }
    range_tree_finish(&tree);
    return ok;
}

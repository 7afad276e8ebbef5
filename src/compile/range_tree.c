#include "compile/range_tree.h"

bool range_tree_init(struct range_tree *tree, size_t range_count) {
    *tree = (struct range_tree){.bounds = malloc((2 * range_count + 1) * sizeof *tree->bounds)};
    return tree->bounds != NULL;
}

// Most bounds come again and again, and need not all be sorted.
static void declare_bound(struct range_tree *tree, uint64_t bound) {
    uint32_t *earlier = &tree->recent[hash_mix(0, bound) % COUNT_OF(tree->recent)];
    if (*earlier >= tree->bound_count || tree->bounds[*earlier] != bound) {
        *earlier = (uint32_t)tree->bound_count;
        tree->bounds[tree->bound_count++] = bound;
    }
}

void range_tree_declare(struct range_tree *tree, struct range range) {
    declare_bound(tree, range.address);
    declare_bound(tree, range.address + range.bytes);
}

static int ascending(const void *a, const void *b) {
    const uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

bool range_tree_seal(struct range_tree *tree) {
    qsort(tree->bounds, tree->bound_count, sizeof *tree->bounds, ascending);
    size_t distinct = 0;
    for (size_t i = 0; i < tree->bound_count; i++) {
        if (distinct == 0 || tree->bounds[i] != tree->bounds[distinct - 1]) {
            tree->bounds[distinct++] = tree->bounds[i];
        }
    }
    tree->bound_count = distinct;
    tree->leaf_count = power_of_two_at_least(distinct);
    tree->nodes = calloc(2 * tree->leaf_count, sizeof *tree->nodes);
    return tree->nodes != NULL;
}

bool range_tree_copy_bounds(struct range_tree *tree, const struct range_tree *sealed) {
    *tree = (struct range_tree){malloc((sealed->bound_count + 1) * sizeof *tree->bounds), sealed->bound_count,
                                sealed->leaf_count, calloc(2 * sealed->leaf_count, sizeof *tree->nodes)};
    if (tree->bounds) {
        memcpy(tree->bounds, sealed->bounds, sealed->bound_count * sizeof *tree->bounds);
    }
    return tree->bounds && tree->nodes;
}

void range_tree_finish(struct range_tree *tree) {
    free(tree->bounds);
    free(tree->nodes);
}

void range_tree_clear(struct range_tree *tree) {
    memset(tree->nodes, 0, 2 * tree->leaf_count * sizeof *tree->nodes);
}

// The leaf that starts at a declared bound. Node i has the children 2i and 2i + 1.
static size_t leaf_at(const struct range_tree *tree, uint64_t bound) {
    size_t index = 0;
    for (size_t step = tree->leaf_count / 2; step > 0; step /= 2) {
        index += index + step < tree->bound_count && tree->bounds[index + step] <= bound ? step : 0;
    }
    return tree->leaf_count + index;
}

static void raise_whole(struct range_tree_node *node, uint64_t number) {
    *node = (struct range_tree_node){max_u64(node->least, number), max_u64(node->most, number)};
}

void range_tree_raise(struct range_tree *tree, struct range range, uint64_t number) {
    size_t first = leaf_at(tree, range.address), end = leaf_at(tree, range.address + range.bytes);
    for (size_t left = first, right = end - 1; range.bytes && left > 0; left /= 2, right /= 2) {
        tree->nodes[left].most = max_u64(tree->nodes[left].most, number);
        tree->nodes[right].most = max_u64(tree->nodes[right].most, number);
    }
    for (; first < end; first /= 2, end /= 2) {
        if (first % 2) {
            raise_whole(&tree->nodes[first++], number);
        }
        if (end % 2) {
            raise_whole(&tree->nodes[--end], number);
        }
    }
}

uint64_t range_tree_max(const struct range_tree *tree, struct range range) {
    size_t first = leaf_at(tree, range.address), end = leaf_at(tree, range.address + range.bytes);
    uint64_t most = 0;
    for (size_t left = first, right = end - 1; range.bytes && left > 0; left /= 2, right /= 2) {
        most = max_u64(most, max_u64(tree->nodes[left].least, tree->nodes[right].least));
    }
    for (; first < end; first /= 2, end /= 2) {
        most = first % 2 ? max_u64(most, tree->nodes[first++].most) : most;
        most = end % 2 ? max_u64(most, tree->nodes[--end].most) : most;
    }
    return most;
}

// A segment tree that holds a number for every byte, at first 0. Raising the numbers of a range and finding
// its greatest each take logarithmic time. Every range is declared before the first is used.
#pragma once

#include "base/range.h"
#include "base/support.h"

struct range_tree {
    uint64_t *bounds; // of the declared ranges, ascending once sealed; a leaf lies between two neighbours
    size_t bound_count, leaf_count;
    struct range_tree_node {
        uint64_t least, most; // of all the bytes below it, and of any
    } *nodes;
    uint32_t recent[509]; // by a hash of a bound, where it may have been declared already
};

// Makes room for this many ranges. Call range_tree_finish in either case.
bool range_tree_init(struct range_tree *tree, size_t range_count);
void range_tree_declare(struct range_tree *tree, struct range range);
bool range_tree_seal(struct range_tree *tree);
// Starts another tree for the ranges of a sealed one.
bool range_tree_copy_bounds(struct range_tree *tree, const struct range_tree *sealed);
void range_tree_finish(struct range_tree *tree);

void range_tree_clear(struct range_tree *tree);
// Brings every byte of the range to at least `number`.
void range_tree_raise(struct range_tree *tree, struct range range, uint64_t number);
uint64_t range_tree_max(const struct range_tree *tree, struct range range);

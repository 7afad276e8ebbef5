// A fusion rule is a lowering that takes neighbours of its root node into a group, and computes them all at
// the root's place in the graph. If it returns false, or takes nothing, the next rule is tried. It matches on
// data flow (producer_of and node_readers in kernel/node.h), checks shapes and types, and reads every node
// that it takes through the accessors, like the root.
//
// It never checks addresses. A group stands only if no other node needs a result that it elides, and if no
// member moves past a write to what it reads. Overlap in memory is settled later, from its bindings.
//
// An optional part is listed once, and leaves no trace if it does not match or is not legal:
//
//     const struct mark mark = match_mark(builder);
//     struct operands fused = operands;
//     if (match_commit(builder, &mark, take_norm(builder, &fused))) {
//         operands = fused;
//     }
#pragma once

#include "kernel/builder.h"

#define GROUP_MAX_MEMBERS 64

enum role {
    ROLE_WRITTEN,   // the group writes its result
    ROLE_ELIDED,    // its result never exists in memory
    ROLE_RECOMPUTED // it is also lowered on its own, for its other readers
};

struct member {
    struct node *node;
    enum role role;
};

// What a rule was told, in order, whenever it asked for a node or ended an optional part. Later groups change
// what it would be told, so when it runs again to lower its group it gets these answers, and takes the same
// path.
struct answers {
    uint64_t bits[8];
};

// The group that a rule is putting together.
struct match {
    struct member members[GROUP_MAX_MEMBERS]; // the root is the first
    int member_count;
    struct answers answers;
    unsigned answer_count;
    bool is_settled; // the answers are those of an earlier run
};

// These return the node, or NULL if it is NULL or cannot be had. Asking twice is harmless.
// Takes a node whose result only members read.
struct node *match_take(struct builder *builder, struct node *node);
// Takes a node whose result the group writes as well as the root's. It may come before or after the root.
struct node *match_take_result(struct builder *builder, struct node *node);
// Lets the kernels compute a node's result for themselves, though it may have other readers. That saves the
// barrier behind it, and its own dispatch is dropped if no reader is left. A variant that cannot recompute
// may still bind the result at which the recomputed chain ends, but not those inside the chain.
struct node *match_recompute(struct builder *builder, struct node *node);

// Whether the node, which may be NULL, is in the group so far. Its result then cannot be bound.
bool match_holds(const struct builder *builder, const struct node *node);

// Whether two nodes that the rule recomputes are themselves lowered as one group. That is settled after this
// rule has matched, and taken to be so until then, so it may decide what is bound but not what is taken.
bool match_are_fused(const struct builder *builder, const struct node *a, const struct node *b);

struct mark {
    int member_count;
    enum role roles[GROUP_MAX_MEMBERS];
    struct node_marks read[GROUP_MAX_MEMBERS];
};

// Begins an optional part, which may hold others. A part binds and emits nothing.
struct mark match_mark(const struct builder *builder);
// Ends it. It is kept if it `matched`, and the nodes that it added have been read in full and may all join
// the group as it now stands. Otherwise it is undone, with any decline. Returns whether it is kept.
bool match_commit(struct builder *builder, const struct mark *mark, bool matched);

// For the passes, once the rule has returned true: whether the group stands.
bool match_finish(struct builder *builder);

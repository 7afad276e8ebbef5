// A fusion is an op_planner that takes over neighbours of its node and computes them all at the node's place
// in the graph. Returning false just means that it does not apply; the next one in the table is tried.
// Whatever it absorbs must be read through the node accessors, like the node itself.
//
// It matches on data flow and checks shapes and types. The graph layer then refuses it unless:
// - each absorbed producer is read just once, inside the fusion, and is no graph output;
// - no node that an absorbed one moves past touches its bytes in a way that the move would change;
// - no result overlaps an input, except those allowed below.
#pragma once

#include "ops/planner.h"

#define FUSION_MAX_NODES 48

struct fusion_member {
    struct node node;
    bool is_result; // its bytes are written; the others never exist in memory
    bool is_shared; // several members may read it
};

// How a fusion sees the graph; the graph layer provides it.
struct fusion_graph {
    // Whether the tensor is a node of this graph that runs and belongs to no other fusion.
    bool (*is_free)(const struct fusion_graph *graph, const struct ggml_tensor *tensor);
    int (*readers)(const struct fusion_graph *graph, const struct ggml_tensor *tensor,
                   const struct ggml_tensor **readers, int capacity);
};

struct fusion {
    const struct fusion_graph *graph;
    struct fusion_member members[FUSION_MAX_NODES]; // the first is the root
    int member_count;
    const struct ggml_tensor *may_overlap[FUSION_MAX_NODES];
    int may_overlap_count;
};

// Takes over the node that computes `tensor`, if that is an `op` node. Its result will not be written.
// Returns NULL otherwise. Views are absorbed like any other op, and absorbing twice is harmless.
struct node *fusion_absorb_producer(struct planner *planner, const struct ggml_tensor *tensor,
                                    enum ggml_op op);

// The same, looking through any RESHAPE nodes in between, which are absorbed only on success.
struct node *fusion_absorb_reshaped_producer(struct planner *planner, const struct ggml_tensor *tensor,
                                             enum ggml_op op);

// Takes over a later node, whose result the fusion writes as well as the root's.
struct node *fusion_absorb_reader(struct planner *planner, const struct ggml_tensor *reader);

// Lists the nodes that have `tensor` as a source. Returns -1 if there are more than `capacity`, or if it may
// be read from elsewhere: by another graph, or as an output.
int fusion_readers(struct planner *planner, const struct ggml_tensor *tensor,
                   const struct ggml_tensor **readers, int capacity);

// Lets several members read an absorbed producer. Promises that none of them has it as an operand that the
// kernels load, as the second y of ADD(y, y) would be.
void fusion_allow_sharing(struct planner *planner, const struct ggml_tensor *producer);

// Promises that the kernels are right however this source of a member overlaps the results. A call covers
// one source slot, so a tensor that the fusion also reads in another role still may not overlap.
void fusion_allow_overlap(struct planner *planner, const struct ggml_tensor *input);
// The same for kernels that read an element of `input` only before they write that element of `result`.
void fusion_allow_in_place(struct planner *planner, const struct ggml_tensor *input,
                           const struct ggml_tensor *result);

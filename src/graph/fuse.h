// Decides which nodes of a graph are computed together. ops/fusion.h states when that is legal.
#pragma once

#include "graph/flow.h"
#include "ops/draft.h"
#include "ops/table.h"

struct fuse_assignment {
    int root;                       // of the node's fusion, or -1
    int next_member;                // a list that starts at the root and ends in -1
    bool is_elided;                 // never written to memory
    const struct fusion_rule *rule; // on roots
};

struct fuser {
    struct fusion_graph view; // first, so that its callbacks can find the rest
    struct flow flow;
    struct fuse_assignment *assigned; // one for each node
    int root;                         // being matched or emitted
};

// Before allocation there are no addresses: `allocated` false finds the fusions that would be worth keeping
// legal.
bool fuser_init(struct fuser *fuser, struct gpu_device *device, const struct graph *graph, bool allocated);
void fuser_finish(struct fuser *fuser);

// Emits the fusion rooted at this node.
bool fuser_emit(struct fuser *fuser, struct planner *planner, int root);

// Names the tensors that the allocator must not reuse until a fusion's last node.
typedef void fuse_keep_alive(void *context, struct ggml_tensor *tensor, struct ggml_tensor *until);
void fuser_list_lifetimes(const struct fuser *fuser, fuse_keep_alive *keep_alive, void *context);

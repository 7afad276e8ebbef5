#include "graph/fuse.h"

static struct ggml_tensor *node_at(const struct fuser *fuser, int index) {
    return fuser->flow.graph->nodes[index];
}

static bool is_free(const struct fusion_graph *view, const struct ggml_tensor *tensor) {
    const struct fuser *fuser = (const struct fuser *)view;
    const int index = flow_index_of(&fuser->flow, tensor);
    if (index < 0 || !(node_runs(tensor) || tensor_is_plain_view(tensor))) {
        return false;
    }
    const int root = fuser->assigned[index].root;
    // Emitting must absorb just what matching did, though more nodes may have been taken since.
    return fuser->assigned[fuser->root].rule ? root == fuser->root : root < 0;
}

static int list_readers(const struct fusion_graph *view, const struct ggml_tensor *tensor,
                        const struct ggml_tensor **readers, int capacity) {
    const struct fuser *fuser = (const struct fuser *)view;
    const struct flow *flow = &fuser->flow;
    const int index = flow_index_of(flow, tensor);
    if (index < 0 || flow_escapes(flow, index)) {
        return -1;
    }
    const int first = flow->first_reader[index];
    const int count = flow->first_reader[index + 1] - first;
    for (int i = 0; i < count && i < capacity; i++) {
        readers[i] = node_at(fuser, flow->readers[first + i]);
    }
    return count <= capacity ? count : -1;
}

// Enters the fusion's members in the assignments, or takes them out again.
static void assign(struct fuser *fuser, const struct fusion *fusion, bool enter) {
    int next = -1;
    for (int i = fusion->member_count - 1; i >= 0; i--) {
        const int index = flow_index_of(&fuser->flow, fusion->members[i].node.tensor);
        fuser->assigned[index] =
            (struct fuse_assignment){.root = enter ? fuser->root : -1,
                                     .next_member = enter ? next : -1,
                                     .is_elided = enter && !fusion->members[i].is_result};
        next = index;
    }
}

// The member of this fusion that computes the tensor or what it views; -1 if the tensor comes from outside.
static int producing_member(const struct fuser *fuser, int root, const struct ggml_tensor *tensor) {
    const int index = flow_index_of(&fuser->flow, tensor_behind_views(tensor));
    return index >= 0 && fuser->assigned[index].root == root ? index : -1;
}

static bool can_be_elided(const struct fuser *fuser, int member, bool is_shared) {
    const struct flow *flow = &fuser->flow;
    const struct ggml_tensor *tensor = node_at(fuser, member);
    if (tensor_is_plain_view(tensor)) {
        const int producer = producing_member(fuser, fuser->root, tensor);
        if (producer < 0 || !fuser->assigned[producer].is_elided) {
            return true; // it views bytes that are there anyway
        }
    } else if (tensor->view_src) {
        return false; // it writes into another tensor
    }
    int reads = 0;
    for (int edge = flow->first_reader[member]; edge < flow->first_reader[member + 1]; edge++) {
        const int reader = flow->readers[edge];
        if (ggml_is_empty(node_at(fuser, reader))) {
            continue;
        }
        if (fuser->assigned[reader].root != fuser->root) {
            return false;
        }
        reads++;
    }
    return (reads == 1 || is_shared) && !flow_escapes(flow, member);
}

static bool writes_to(const struct fuser *fuser, int node, struct range range) {
    const struct ggml_tensor *tensor = node_at(fuser, node);
    return node_runs(tensor) && !fuser->assigned[node].is_elided &&
           ranges_overlap(tensor_range(tensor), range);
}

static bool reads_what_is_written(const struct fuser *fuser, int reader, int writer) {
    const struct ggml_tensor *tensor = node_at(fuser, reader);
    const int root = fuser->assigned[reader].root;
    for (int slot = 0; slot < GGML_MAX_SRC && node_runs(tensor); slot++) {
        const struct ggml_tensor *source = tensor->src[slot];
        if (source && writes_to(fuser, writer, tensor_range(source))) {
            const int producer = root < 0 ? -1 : producing_member(fuser, root, source);
            if (producer < 0 || !fuser->assigned[producer].is_elided) {
                return true;
            }
        }
    }
    return false;
}

static bool order_matters(const struct fuser *fuser, int a, int b) {
    const bool a_writes = node_runs(node_at(fuser, a)) && !fuser->assigned[a].is_elided;
    return reads_what_is_written(fuser, a, b) || reads_what_is_written(fuser, b, a) ||
           (a_writes && writes_to(fuser, b, tensor_range(node_at(fuser, a))));
}

// Whether the member can run at the root's place. Passing another fusion's root passes all of its members.
static bool can_move(const struct fuser *fuser, int member) {
    const int direction = member < fuser->root ? 1 : -1;
    for (int passed = member; passed != fuser->root; passed += direction) {
        const int root = fuser->assigned[passed].root;
        for (int node = passed; node >= 0 && root != fuser->root;
             node = root == passed ? fuser->assigned[node].next_member : -1) {
            if (order_matters(fuser, member, node)) {
                return false;
            }
        }
    }
    return true;
}

// Each read needs a promise of its own: in x += W x, the one for the addend says nothing of the product.
static bool may_overlap(const struct fusion *fusion, const struct ggml_tensor *input) {
    int unpromised = 0;
    for (int i = 0; i < fusion->member_count; i++) {
        const struct ggml_tensor *member = fusion->members[i].node.tensor;
        for (int slot = 0; slot < GGML_MAX_SRC && node_runs(member); slot++) {
            unpromised += member->src[slot] == input;
        }
    }
    for (int i = 0; i < fusion->may_overlap_count; i++) {
        unpromised -= fusion->may_overlap[i] == input;
    }
    return unpromised <= 0;
}

static bool result_stands_clear(const struct fuser *fuser, const struct fusion *fusion, int result) {
    for (int member = fuser->root; member >= 0; member = fuser->assigned[member].next_member) {
        const struct ggml_tensor *tensor = node_at(fuser, member);
        if (!node_runs(tensor)) {
            continue;
        }
        if (member != result && !fuser->assigned[member].is_elided &&
            writes_to(fuser, result, tensor_range(tensor))) {
            return false;
        }
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            const struct ggml_tensor *input = tensor->src[slot];
            if (input && writes_to(fuser, result, tensor_range(input)) &&
                producing_member(fuser, fuser->root, input) < 0 && !may_overlap(fusion, input)) {
                return false;
            }
        }
    }
    return true;
}

static bool is_legal(const struct fuser *fuser, const struct fusion *fusion, bool allocated) {
    for (int i = 0; i < fusion->member_count; i++) {
        const int member = flow_index_of(&fuser->flow, fusion->members[i].node.tensor);
        const bool elided = fuser->assigned[member].is_elided;
        if (elided && !can_be_elided(fuser, member, fusion->members[i].is_shared)) {
            return false;
        }
        if (allocated &&
            !(can_move(fuser, member) && (elided || result_stands_clear(fuser, fusion, member)))) {
            return false;
        }
    }
    return true;
}

static void match(struct fuser *fuser, struct builder *builder, int root, bool allocated) {
    const struct ggml_tensor *tensor = node_at(fuser, root);
    struct fusion fusion;
    fuser->root = root;
    for (const struct fusion_rule *rule = table_fusions; rule->plan; rule++) {
        if (rule->root == tensor->op && draft_fusion(builder, rule->plan, tensor, &fuser->view, &fusion)) {
            assign(fuser, &fusion, true);
            if (is_legal(fuser, &fusion, allocated)) {
                fuser->assigned[root].rule = rule;
                return;
            }
            assign(fuser, &fusion, false);
        }
    }
}

bool fuser_init(struct fuser *fuser, struct gpu_device *device, const struct graph *graph, bool allocated) {
    *fuser = (struct fuser){.view = {.is_free = is_free, .readers = list_readers}};
    fuser->assigned = calloc((size_t)graph->node_count + 1, sizeof *fuser->assigned);
    if (!fuser->assigned || !flow_init(&fuser->flow, graph)) {
        free(fuser->assigned);
        return false;
    }
    for (int node = 0; node < graph->node_count; node++) {
        fuser->assigned[node] = (struct fuse_assignment){.root = -1, .next_member = -1};
    }
    // Backwards, so that the longest chain of producers is claimed first.
    struct builder builder = draft_dry_planner(device);
    for (int node = graph->node_count - 1; node >= 0 && !gpu_device_settings(device)->serial; node--) {
        if (node_runs(graph->nodes[node]) && fuser->assigned[node].root < 0) {
            match(fuser, &builder, node, allocated);
        }
    }
    return true;
}

void fuser_finish(struct fuser *fuser) {
    flow_finish(&fuser->flow);
    free(fuser->assigned);
}

bool fuser_emit(struct fuser *fuser, struct builder *builder, int root) {
    struct fusion fusion;
    fuser->root = root;
    return draft_fusion(builder, fuser->assigned[root].rule->plan, node_at(fuser, root), &fuser->view,
                        &fusion);
}

static void list_inputs(const struct fuser *fuser, int root, fuse_keep_alive *keep_alive, void *context) {
    int last = root;
    for (int member = root; member >= 0; member = fuser->assigned[member].next_member) {
        last = member > last ? member : last;
    }
    for (int member = root; member >= 0; member = fuser->assigned[member].next_member) {
        const struct ggml_tensor *tensor = node_at(fuser, member);
        for (int slot = 0; slot < GGML_MAX_SRC && node_runs(tensor); slot++) {
            struct ggml_tensor *input = tensor->src[slot];
            if (input && !input->data && producing_member(fuser, root, input) < 0) {
                keep_alive(context, input, node_at(fuser, last));
            }
        }
    }
}

void fuser_list_lifetimes(const struct fuser *fuser, fuse_keep_alive *keep_alive, void *context) {
    for (int node = 0; node < fuser->flow.graph->node_count; node++) {
        if (fuser->assigned[node].rule) {
            list_inputs(fuser, node, keep_alive, context);
        }
    }
}

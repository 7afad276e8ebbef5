#include "graph/relocate.h"

#include "graph/flow.h"

// Bytes that are reused later than this many nodes hold nothing up.
#define REUSE_HORIZON 256
#define MAX_ALIVE 64

// A node with bytes of its own, together with its views.
struct owner {
    int last_use;
    bool is_pinned, moves;
    struct range home; // in the ring
};

static int owner_of(const struct flow *flow, const struct ggml_tensor *tensor) {
    return tensor ? flow_index_of(flow, tensor->view_src ? tensor->view_src : tensor) : -1;
}

static void find_uses(const struct flow *flow, struct owner *owners) {
    for (int node = 0; node < flow->graph->node_count; node++) {
        for (int slot = -1; slot < GGML_MAX_SRC; slot++) {
            const struct ggml_tensor *user = flow->graph->nodes[node];
            const struct ggml_tensor *tensor = slot < 0 ? user : user->src[slot];
            const int owner = owner_of(flow, tensor);
            if (owner >= 0) {
                owners[owner].last_use = node;
                // Only nodes are copied, so only they can follow it. A timing loop lists one many times.
                owners[owner].is_pinned |= flow_index_of(flow, tensor) < 0 ||
                                           flow_index_of(flow, user) != node ||
                                           tensor->flags & GGML_TENSOR_FLAG_OUTPUT;
            }
        }
    }
}

static bool has_own_bytes(const struct ggml_tensor *node) {
    return node_runs(node) && !node->view_src;
}

static bool is_overwritten(const struct graph *graph, int node, int last_use) {
    const struct range range = tensor_range(graph->nodes[node]);
    for (int later = last_use; later < graph->node_count && later < last_use + REUSE_HORIZON; later++) {
        if (later != node && has_own_bytes(graph->nodes[later]) &&
            ranges_overlap(tensor_range(graph->nodes[later]), range)) {
            return true;
        }
    }
    return false;
}

struct ring {
    uint64_t capacity, head, extent;
    struct owner alive[MAX_ALIVE];
    size_t alive_count;
};

static void drop_dead(struct ring *ring, int node) {
    for (size_t i = ring->alive_count; i > 0; i--) {
        if (ring->alive[i - 1].last_use < node) {
            ring->alive[i - 1] = ring->alive[--ring->alive_count];
        }
    }
}

// Fails if the bytes at the head still belong to a tensor. The head then moves past it for the next try.
static bool take_home(struct ring *ring, struct owner *owner, uint64_t bytes) {
    const struct range home = {ring->head + bytes <= ring->capacity ? ring->head : 0, bytes};
    for (const struct owner *other = ring->alive; other < ring->alive + ring->alive_count; other++) {
        if (ranges_overlap(other->home, home)) {
            ring->head = other->home.address + other->home.bytes;
            return false;
        }
    }
    owner->home = home;
    ring->alive[ring->alive_count++] = *owner;
    ring->head = home.address + bytes;
    ring->extent = max_u64(ring->extent, ring->head);
    return true;
}

// Returns how much of the ring is used.
static uint64_t choose_homes(const struct graph *graph, struct owner *owners, uint64_t capacity,
                             int *last_uses) {
    struct ring ring = {.capacity = capacity};
    for (int node = 0; node < graph->node_count; node++) {
        struct owner *owner = &owners[node];
        const uint64_t bytes = round_up(ggml_nbytes(graph->nodes[node]), GPU_BUFFER_ALIGNMENT);
        // A node that nothing uses is there for its own sake.
        const bool is_unseen = has_own_bytes(graph->nodes[node]) && !owner->is_pinned &&
                               owner->last_use > node && is_overwritten(graph, node, owner->last_use);
        last_uses[node] = is_unseen ? owner->last_use : -1;
        owner->moves = false;
        if (is_unseen && bytes <= min_u64(RELOCATION_TENSOR_BYTES, capacity)) {
            drop_dead(&ring, node);
            for (size_t tries = ring.alive_count + 1; tries && !owner->moves && ring.alive_count < MAX_ALIVE;
                 tries--) {
                owner->moves = take_home(&ring, owner, bytes);
            }
        }
    }
    return ring.extent;
}

static uint64_t capacity_of(const struct gpu_buffer *ring) {
    return ring ? gpu_buffer_range(ring).bytes : 0;
}

static bool grow_ring(struct gpu_buffer **ring, struct gpu_device *device, uint64_t bytes) {
    struct gpu_buffer *larger =
        gpu_buffer_create(device, GPU_MEMORY_DEVICE, power_of_two_at_least(bytes), &(struct error){0});
    if (larger) {
        gpu_buffer_destroy(*ring);
        *ring = larger;
    }
    return larger != NULL;
}

static struct ggml_tensor *copy_of(struct relocation *relocation, const struct flow *flow,
                                   struct ggml_tensor *tensor) {
    const int node = flow_index_of(flow, tensor);
    return node < 0 ? tensor : &relocation->tensors[node];
}

static void copy_nodes(struct relocation *relocation, const struct flow *flow, const struct owner *owners,
                       const struct gpu_buffer *ring) {
    for (int node = 0; node < flow->graph->node_count; node++) {
        struct ggml_tensor *copy = relocation->nodes[node] = &relocation->tensors[node];
        *copy = *flow->graph->nodes[node];
        const int owner = owner_of(flow, flow->graph->nodes[node]);
        if (owner >= 0 && owners[owner].moves) {
            const uint64_t offset = tensor_address(copy) - tensor_address(flow->graph->nodes[owner]);
            tensor_set_address(copy, gpu_buffer_range(ring).address + owners[owner].home.address + offset);
        }
        copy->view_src = copy_of(relocation, flow, copy->view_src);
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            copy->src[slot] = copy_of(relocation, flow, copy->src[slot]);
        }
    }
}

bool relocation_init(struct relocation *relocation, struct gpu_device *device, const struct graph *graph,
                     struct gpu_buffer **ring, bool may_grow, struct error *error) {
    *relocation = (struct relocation){.graph = *graph};
    if (gpu_device_settings(device)->serial) {
        return true;
    }
    const size_t count = (size_t)graph->node_count + 1;
    struct owner *owners = calloc(count, sizeof *owners);
    relocation->tensors = malloc(count * sizeof *relocation->tensors);
    relocation->nodes = (struct ggml_tensor **)malloc(count * sizeof *relocation->nodes);
    relocation->last_uses = malloc(count * sizeof *relocation->last_uses);
    relocation->graph.nodes = relocation->nodes;
    struct flow flow;
    if (!owners || !relocation->tensors || !relocation->nodes || !relocation->last_uses ||
        !flow_init(&flow, graph)) {
        free(owners);
        return error_set(error, "out of host memory");
    }
    find_uses(&flow, owners);
    const uint64_t wanted = choose_homes(graph, owners, RELOCATION_RING_BYTES, relocation->last_uses);
    if (wanted > capacity_of(*ring) && !(may_grow && grow_ring(ring, device, wanted))) {
        choose_homes(graph, owners, capacity_of(*ring), relocation->last_uses);
    }
    copy_nodes(relocation, &flow, owners, *ring);
    flow_finish(&flow);
    free(owners);
    return true;
}

void relocation_finish(struct relocation *relocation) {
    free(relocation->tensors);
    free(relocation->last_uses);
    free((void *)relocation->nodes);
    *relocation = (struct relocation){0};
}

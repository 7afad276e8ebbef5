#include "ops/draft.h"

#include "ops/modes.h"
#include "ops/table.h"

struct planner draft_dry_planner(struct gpu_device *device) {
    return (struct planner){.device = device, .scratch.arena = {GPU_BUFFER_ALIGNMENT, UINT64_MAX / 2}};
}

// What every planner may take for granted.
static bool check_layout(struct planner *planner, const struct ggml_tensor *tensor) {
    if (tensor->ne[0] > INT32_MAX || ggml_nrows(tensor) > INT32_MAX) {
        return planner_decline(planner, "a tensor has 2^31 or more rows or columns");
    }
    if (tensor->type >= GGML_TYPE_COUNT || ggml_type_size(tensor->type) == 0) {
        return planner_decline_mode(planner, "tensor type", (int)tensor->type);
    }
    const uint64_t most_bytes = planner_traits(planner)->limits.allocation_bytes;
    if (ggml_nbytes(tensor) > most_bytes) {
        return planner_decline(
            planner, "a tensor takes %.0f MiB, more than the %.0f MiB that the device allocates at once",
            (double)ggml_nbytes(tensor) / (double)MIB, (double)most_bytes / (double)MIB);
    }
    uint64_t offsets = tensor->view_offs;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        offsets |= tensor->nb[dim];
    }
    if (!ggml_is_quantized(tensor->type) && offsets % ggml_type_size(tensor->type) != 0) {
        return planner_decline(planner, "a view's offset or stride is not a whole number of elements");
    }
    return true;
}

static bool check_layouts(struct planner *planner, const struct ggml_tensor *tensor) {
    bool ok = check_layout(planner, tensor);
    for (int slot = 0; ok && slot < GGML_MAX_SRC; slot++) {
        ok = !tensor->src[slot] || check_layout(planner, tensor->src[slot]);
    }
    return ok;
}

static void begin_node(struct planner *planner, const struct ggml_tensor *tensor, struct fusion *fusion) {
    struct scratch_ring *ring = &planner->scratch;
    if (ring->head + ring->node_reserve > ring->arena.bytes) {
        ring->head = 0;
    }
    ring->node_start = ring->head;
    ring->node_bytes = 0;
    planner->node = tensor;
    planner->fusion = fusion;
    planner->reason.text[0] = '\0';
    planner->has_unknown_mode = false;
}

static bool end_node(struct planner *planner, bool planned) {
    struct scratch_ring *ring = &planner->scratch;
    planner->fusion = NULL;
    ring->node_peak = max_u64(ring->node_peak, ring->node_bytes);
    if (ring->node_bytes > SCRATCH_NODE_BYTES) {
        planner_decline(planner, "it needs more than %d MiB of scratch", (int)(SCRATCH_NODE_BYTES / MIB));
    }
    return planned && !error_is_set(&planner->reason);
}

static bool run_planner(struct planner *planner, const struct ggml_tensor *tensor) {
    begin_node(planner, tensor, NULL);
    if (tensor_is_plain_view(tensor)) {
        return true;
    }
    op_planner *plan = table_find_op(tensor->op);
    if (!plan) {
        return planner_decline(planner, "the op is not implemented");
    }
    struct node node = {.tensor = tensor};
    if (ggml_is_empty(tensor)) {
        return true;
    }
    const bool planned = check_layouts(planner, tensor) && plan(planner, &node);
    planner->has_unknown_mode |= planned && !node_check_all_read(&node, &planner->reason);
    return end_node(planner, planned);
}

// A planner stops at its first objection, and may not have come to the node's mode.
bool draft_node(struct planner *planner, const struct ggml_tensor *tensor) {
    if (run_planner(planner, tensor)) {
        return true;
    }
    struct error mode = {0};
    if (!planner->has_unknown_mode && !modes_check(tensor, &mode)) {
        planner->has_unknown_mode = true;
        planner->reason = mode;
    }
    return false;
}

bool draft_fusion(struct planner *planner, op_planner *rule, const struct ggml_tensor *root,
                  const struct fusion_graph *graph, struct fusion *fusion) {
    fusion->graph = graph;
    fusion->members[0] = (struct fusion_member){.node.tensor = root, .is_result = true};
    fusion->member_count = 1;
    fusion->may_overlap_count = 0;
    begin_node(planner, root, fusion);
    bool ok = check_layouts(planner, root) && rule(planner, &fusion->members[0].node);
    for (int i = 0; ok && i < fusion->member_count; i++) {
        const struct node *node = &fusion->members[i].node;
        ok = tensor_is_plain_view(node->tensor) ||
             (check_layouts(planner, node->tensor) && node_check_all_read(node, &planner->reason));
    }
    return end_node(planner, ok);
}

struct gpu_program *steps_record(struct gpu_device *device, const struct step *steps, size_t count,
                                 bool timed, struct error *error) {
    struct gpu_launch *launches = malloc((count + 1) * sizeof *launches);
    if (!launches) {
        error_set(error, "out of host memory");
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        launches[i] = steps[i].launch;
    }
    struct gpu_program *program = gpu_program_create(device, launches, count, timed, error);
    free(launches);
    return program;
}

bool steps_run(struct gpu_device *device, const struct step *steps, size_t count, struct error *error) {
    struct gpu_program *program = steps_record(device, steps, count, false, error);
    const bool ok = program && gpu_program_run(program, error);
    gpu_program_destroy(program);
    return ok;
}

#include "graph/plan.h"

#include "graph/prune.h"
#include "select/self_test.h"

#define MIN_NODE_RESERVE (256 * KIB)
#define RING_NODES 8 // that fit before one must wait for an earlier one's scratch

static bool check_resident(struct gpu_device *device, const struct graph *graph, struct error *error) {
    for (int i = 0; i < graph->node_count; i++) {
        const struct ggml_tensor *node = graph->nodes[i];
        for (int slot = -1; slot < GGML_MAX_SRC && node_runs(node); slot++) {
            const struct ggml_tensor *tensor = slot < 0 ? node : node->src[slot];
            if (tensor && !ggml_is_empty(tensor) && !graph->buffer_of(device, tensor)) {
                return error_set(error, "%s '%s' uses '%s', which is not in this device's memory",
                                 tensor_op_name(node), node->name, tensor->name);
            }
        }
    }
    return true;
}

static bool emit_nodes(struct builder *builder, struct fuser *fuser, struct error *error) {
    const struct graph *graph = fuser->flow.graph;
    for (int i = 0; i < graph->node_count; i++) {
        const struct ggml_tensor *node = graph->nodes[i];
        const int root = fuser->assigned[i].root;
        if (!node_runs(node) || (root >= 0 && root != i)) {
            continue;
        }
        if (!(root == i ? fuser_emit(fuser, builder, i) : draft_node(builder, node))) {
            return error_set(error, "%s '%s' is declined: %s", tensor_op_name(node), node->name,
                             builder->reason.text);
        }
    }
    return true;
}

static bool replace_scratch(struct scratch *scratch, struct gpu_device *device, uint64_t reserve,
                            uint64_t bytes, struct error *error) {
    gpu_buffer_destroy(scratch->buffer);
    scratch->buffer = gpu_buffer_create(device, GPU_MEMORY_DEVICE, bytes, error);
    scratch->node_reserve = scratch->buffer ? reserve : 0;
    return scratch->buffer != NULL;
}

// Room for several nodes only saves barriers, so room for one will do.
static bool grow_scratch(struct scratch *scratch, struct gpu_device *device, uint64_t node_bytes,
                         struct error *error) {
    const uint64_t reserve =
        min_u64(max_u64(power_of_two_at_least(node_bytes), MIN_NODE_RESERVE), SCRATCH_NODE_BYTES);
    const uint64_t ring_bytes = min_u64(RING_NODES * reserve, MAX_SCRATCH_BYTES);
    return (!scratch->is_minimal &&
            replace_scratch(scratch, device, reserve, ring_bytes, &(struct error){0})) ||
           replace_scratch(scratch, device, node_bytes, node_bytes, error);
}

// Starts again when a kernel fails its self-test, and when scratch has to grow.
static bool emit_until_sound(struct builder *builder, struct fuser *fuser, struct scratch *scratch,
                             struct error *error) {
    for (;;) {
        *builder = (struct builder){.device = builder->device,
                                    .keeps_steps = true,
                                    .steps = builder->steps,
                                    .step_capacity = builder->step_capacity,
                                    .scratch.node_reserve = scratch->node_reserve};
        if (scratch->buffer) {
            builder->scratch.arena = gpu_buffer_range(scratch->buffer);
        }
        const bool emitted = emit_nodes(builder, fuser, error);
        bool a_kernel_failed = false;
        if (!self_tests_run(builder, &a_kernel_failed, error) || !emitted) {
            return false;
        }
        if (a_kernel_failed) {
            continue;
        }
        if (builder->scratch.node_peak <= scratch->node_reserve) {
            return true;
        }
        if (!grow_scratch(scratch, builder->device, builder->scratch.node_peak, error)) {
            return false;
        }
    }
}

static bool emit_graph(struct plan *plan, struct gpu_device *device, struct scratch *scratch,
                       struct error *error) {
    struct fuser fuser;
    if (!fuser_init(&fuser, device, &plan->relocation.graph, true)) {
        return error_set(error, "out of host memory");
    }
    struct builder builder = {.device = device};
    const bool ok = emit_until_sound(&builder, &fuser, scratch, error);
    plan->steps = builder.steps;
    plan->step_count = builder.step_count;
    // The CPU needs every input of a node, also one that its kernel computes for itself.
    if (!gpu_device_settings(device)->verify) {
        prune_steps(plan, &fuser);
    }
    plan->assigned = fuser.assigned;
    fuser.assigned = NULL;
    fuser_finish(&fuser);
    return ok;
}

bool plan_build(struct plan *plan, struct gpu_device *device, const struct graph *graph,
                struct scratch *scratch, struct error *error) {
    *plan = (struct plan){0};
    const bool ok =
        check_resident(device, graph, error) &&
        relocation_init(&plan->relocation, device, graph, &scratch->ring, !scratch->is_minimal, error) &&
        emit_graph(plan, device, scratch, error);
    if (!ok) {
        plan_finish(plan);
    }
    return ok;
}

void plan_finish(struct plan *plan) {
    free(plan->steps);
    free(plan->assigned);
    relocation_finish(&plan->relocation);
    *plan = (struct plan){0};
}

uint64_t scratch_bytes(const struct scratch *scratch) {
    return (scratch->buffer ? gpu_buffer_range(scratch->buffer).bytes : 0) +
           (scratch->ring ? gpu_buffer_range(scratch->ring).bytes : 0);
}

void scratch_finish(struct scratch *scratch) {
    gpu_buffer_destroy(scratch->buffer);
    gpu_buffer_destroy(scratch->ring);
    *scratch = (struct scratch){0};
}

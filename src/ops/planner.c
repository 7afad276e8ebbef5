#include "ops/draft.h"

struct gpu_device *planner_device(const struct planner *planner) {
    return planner->device;
}

const struct gpu_traits *planner_traits(const struct planner *planner) {
    return gpu_device_traits(planner->device);
}

uint32_t planner_threads(const struct planner *planner, uint64_t wanted) {
    const struct gpu_limits *limits = &planner_traits(planner)->limits;
    return (uint32_t)min_u64(max_u64(wanted, limits->subgroup_size), limits->threads);
}

uint64_t planner_index_report(const struct planner *planner) {
    return planner->keeps_steps ? gpu_index_report_address(planner->device) : 0;
}

bool planner_decline(struct planner *planner, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&planner->reason, format, arguments);
    va_end(arguments);
    return false;
}

bool planner_decline_mode(struct planner *planner, const char *mode, int32_t value) {
    planner->has_unknown_mode = true;
    return planner_decline(planner, "%s %d is unknown", mode, (int)value);
}

bool planner_require_type(struct planner *planner, const struct ggml_tensor *tensor, enum ggml_type type,
                          const char *role) {
    if (!tensor) {
        return planner_decline(planner, "%s is missing", role);
    }
    return tensor->type == type || planner_decline(planner, "%s is %s, not %s", role,
                                                   ggml_type_name(tensor->type), ggml_type_name(type));
}

// Drops what was derived from these bytes or, if they are being handed out anew, kept in them.
static void forget_derived(struct scratch_ring *ring, struct range bytes, bool handed_out) {
    for (struct derivation *derived = ring->derived; derived < ring->derived + MAX_DERIVED; derived++) {
        if (ranges_overlap(handed_out ? derived->range : derived->source_range, bytes)) {
            *derived = (struct derivation){0};
        }
    }
}

static uint64_t sum_bytes(const struct range *ranges, size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += ranges[i].bytes;
    }
    return sum;
}

static void keep_step(struct planner *planner, const struct dispatch *dispatch) {
    struct step *steps =
        array_make_room(planner->steps, planner->step_count, &planner->step_capacity, sizeof *steps);
    if (!steps) {
        planner_decline(planner, "out of host memory");
        return;
    }
    planner->steps = steps;
    struct step *step = &steps[planner->step_count++];
    const uint64_t range_bytes =
        sum_bytes(dispatch->reads, DISPATCH_MAX_READS) + sum_bytes(dispatch->writes, DISPATCH_MAX_WRITES);
    *step = (struct step){.launch = {.kernel = dispatch->kernel,
                                     .argument_bytes = (uint32_t)dispatch->argument_bytes,
                                     .bytes = dispatch->bytes ? dispatch->bytes : range_bytes,
                                     .flops = dispatch->flops},
                          .node = planner->node};
    for (int axis = 0; axis < 3; axis++) {
        step->launch.grid[axis] = dispatch->grid[axis] ? dispatch->grid[axis] : 1;
    }
    memcpy(step->launch.arguments, dispatch->arguments, dispatch->argument_bytes);
    memcpy(step->reads, dispatch->reads, sizeof step->reads);
    memcpy(step->writes, dispatch->writes, sizeof step->writes);
    for (size_t i = 0; i < DISPATCH_MAX_WRITES; i++) {
        if (dispatch->writes[i].bytes) {
            forget_derived(&planner->scratch, dispatch->writes[i], false);
            notes_forget(planner, dispatch->writes[i]);
        }
    }
}

void planner_emit(struct planner *planner, const struct dispatch *dispatch) {
    const struct gpu_limits *limits = &planner_traits(planner)->limits;
    const struct gpu_kernel *kernel = &dispatch->kernel;
    if (kernel->threads == 0 || kernel->threads > limits->threads ||
        kernel->threads % limits->subgroup_size) {
        planner_decline(planner, "the device cannot run kernel %s with %u threads", kernel->shader->name,
                        kernel->threads);
    } else if (dispatch->argument_bytes > GPU_MAX_ARGUMENT_BYTES) {
        planner_decline(planner, "kernel %s has %zu bytes of arguments", kernel->shader->name,
                        dispatch->argument_bytes);
    } else if (planner->keeps_steps && gpu_kernel_is_rejected(planner->device, kernel)) {
        planner_decline(planner, "kernel %s failed its self-test, and no other is left",
                        kernel->shader->name);
    } else if (planner->keeps_steps) {
        keep_step(planner, dispatch);
    }
}

struct range planner_scratch(struct planner *planner, uint64_t bytes) {
    struct scratch_ring *ring = &planner->scratch;
    const struct range range = {ring->arena.address + ring->head, bytes};
    ring->head += round_up(bytes, GPU_BUFFER_ALIGNMENT);
    ring->node_bytes += round_up(bytes, GPU_BUFFER_ALIGNMENT);
    forget_derived(ring, range, true);
    return range;
}

struct ggml_tensor planner_stand_in(struct planner *planner, enum ggml_type type,
                                    const int64_t ne[GGML_MAX_DIMS]) {
    struct ggml_tensor tensor = {.type = type, .ne = {ne[0]}, .nb = {ggml_type_size(type)}};
    size_t bytes = ggml_row_size(type, ne[0]);
    for (int dim = 1; dim < GGML_MAX_DIMS; dim++) {
        tensor.ne[dim] = ne[dim] ? ne[dim] : 1;
        tensor.nb[dim] = bytes;
        bytes *= (size_t)tensor.ne[dim];
    }
    tensor_set_address(&tensor, planner_scratch(planner, bytes).address);
    return tensor;
}

struct derived planner_derive(struct planner *planner, const struct ggml_tensor *source, const void *recipe,
                              uint64_t variant, uint64_t bytes) {
    struct scratch_ring *ring = &planner->scratch;
    struct derivation wanted = {.source_range = tensor_range(source),
                                .source_layout = tensor_hash_layout(0, source),
                                .variant = variant,
                                .recipe = recipe};
    const struct range reserved = {ring->arena.address + ring->node_start, ring->node_reserve};
    for (const struct derivation *old = ring->derived; old < ring->derived + MAX_DERIVED; old++) {
        if (planner->keeps_steps && old->recipe == recipe && old->variant == variant &&
            old->range.bytes == bytes && old->source_range.address == wanted.source_range.address &&
            old->source_layout == wanted.source_layout && !ranges_overlap(old->range, reserved)) {
            ring->node_bytes +=
                round_up(bytes, GPU_BUFFER_ALIGNMENT); // so that the peak does not depend on sharing
            return (struct derived){old->range, true};
        }
    }
    wanted.range = planner_scratch(planner, bytes);
    ring->derived[ring->derived_count++ % MAX_DERIVED] = wanted;
    return (struct derived){wanted.range, false};
}

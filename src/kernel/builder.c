#include "kernel/builder.h"

void code_finish(struct code *code) {
    free(code->dispatches);
    free(code->temporaries);
    *code = (struct code){0};
}

uint64_t code_place_temporaries(struct code *code, uint64_t address) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < code->temporary_count; i++) {
        code->temporaries[i].address = address + bytes;
        bytes += round_up(code->temporaries[i].bytes, GPU_BUFFER_ALIGNMENT);
    }
    return bytes;
}

void code_list_launches(const struct code *code, size_t first, size_t count, struct gpu_launch *launches) {
    for (size_t i = 0; i < count; i++) {
        launches[i] = code->dispatches[first + i].launch;
        launches[i].after_barrier = true;
    }
}

struct gpu_program *code_record(const struct code *code, struct gpu_device *device, struct error *error) {
    struct gpu_launch *launches = malloc(code->dispatch_count * sizeof *launches);
    if (!launches) {
        error_set(error, "out of host memory");
        return NULL;
    }
    code_list_launches(code, 0, code->dispatch_count, launches);
    struct gpu_program *program = gpu_program_create(device, launches, code->dispatch_count, false, error);
    free(launches);
    return program;
}

bool kernel_set_holds(const struct kernel_set *set, const struct gpu_kernel *kernel) {
    for (int i = 0; i < set->count; i++) {
        if (gpu_kernels_equal(&set->kernels[i], kernel)) {
            return true;
        }
    }
    return false;
}

bool kernel_set_add(struct kernel_set *set, const struct gpu_kernel *kernel) {
    if (kernel_set_holds(set, kernel)) {
        return true;
    }
    if (set->count == MAX_LOWERING_KERNELS) {
        return false;
    }
    set->kernels[set->count++] = *kernel;
    return true;
}

uint32_t builder_threads(const struct builder *builder, uint64_t wanted) {
    const struct gpu_limits *limits = &builder_caps(builder)->limits;
    return (uint32_t)min_u64(max_u64(wanted, limits->subgroup_size), limits->threads);
}

uint64_t builder_index_report(const struct builder *builder) {
    return builder->target->device ? gpu_index_report_address(builder->target->device) : 0;
}

bool builder_decline(struct builder *builder, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&builder->reason, format, arguments);
    va_end(arguments);
    return false;
}

bool builder_decline_mode(struct builder *builder, const char *mode, int32_t value) {
    builder->has_unknown_mode = true;
    return builder_decline(builder, "%s %d is unknown", mode, (int)value);
}

bool builder_require_type(struct builder *builder, const struct value *value, enum ggml_type type,
                          const char *role) {
    if (!value) {
        return builder_decline(builder, "%s is missing", role);
    }
    return value->type == type || builder_decline(builder, "%s is %s, not %s", role,
                                                  ggml_type_name(value->type), ggml_type_name(type));
}

static bool check_layout(struct builder *builder, const struct value *value) {
    if (value->ne[0] > INT32_MAX || value_rows(value) > INT32_MAX) {
        return builder_decline(builder, "a tensor has 2^31 or more rows or columns");
    }
    const uint64_t most_bytes = builder_caps(builder)->limits.allocation_bytes;
    if (value_bytes(value) > most_bytes) {
        return builder_decline(
            builder, "a tensor takes %.0f MiB, more than the %.0f MiB that the device allocates at once",
            (double)value_bytes(value) / (double)MIB, (double)most_bytes / (double)MIB);
    }
    uint64_t offsets = value->offset;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        offsets |= value->nb[dim];
    }
    return (value->type == GGML_TYPE_F32 && offsets % sizeof(float) == 0) || ggml_is_quantized(value->type) ||
           offsets % ggml_type_size(value->type) == 0 ||
           builder_decline(builder, "a view's offset or stride is not a whole number of elements");
}

bool builder_check_layouts(struct builder *builder, const struct node *node) {
    bool ok = check_layout(builder, node->result);
    for (int slot = 0; ok && slot < NODE_SOURCES; slot++) {
        ok = !node->sources[slot] || check_layout(builder, node->sources[slot]);
    }
    return ok;
}

uint64_t bind_range(struct builder *builder, enum access access, struct range range) {
    if (range.bytes && builder->binding_count == DISPATCH_MAX_BINDINGS) {
        builder_decline(builder, "a dispatch has more than %d operands", DISPATCH_MAX_BINDINGS);
    } else if (range.bytes) {
        builder->bindings[builder->binding_count++] = (struct binding){range, access};
    }
    return range.address;
}

static void append_dispatch(struct builder *builder, const struct dispatch *dispatch) {
    struct code *code = builder->code;
    struct bound_dispatch *dispatches =
        array_make_room(code->dispatches, code->dispatch_count, &code->dispatch_capacity, sizeof *dispatches);
    if (!dispatches) {
        builder_decline(builder, "out of host memory");
        return;
    }
    code->dispatches = dispatches;
    struct bound_dispatch *bound = &dispatches[code->dispatch_count++];
    *bound = (struct bound_dispatch){.launch = {.kernel = dispatch->kernel,
                                                .argument_bytes = (uint32_t)dispatch->argument_bytes,
                                                .bytes = dispatch->bytes,
                                                .flops = dispatch->flops},
                                     .binding_count = builder->binding_count,
                                     .is_copy = dispatch->is_copy};
    for (int axis = 0; axis < 3; axis++) {
        bound->launch.grid[axis] = dispatch->grid[axis] ? dispatch->grid[axis] : 1;
    }
    memcpy(bound->launch.arguments, dispatch->arguments, dispatch->argument_bytes);
    for (int i = 0; i < builder->binding_count; i++) {
        bound->bindings[i] = builder->bindings[i];
        bound->launch.bytes += dispatch->bytes ? 0 : builder->bindings[i].range.bytes;
    }
}

void builder_emit(struct builder *builder, const struct dispatch *dispatch) {
    const struct gpu_kernel *kernel = &dispatch->kernel;
    if (!gpu_kernel_fits(builder_caps(builder), kernel)) {
        builder_decline(builder, "the device cannot run kernel %s with %u threads", gpu_kernel_name(kernel),
                        kernel->threads);
    } else if (denylist_holds(builder->target->denylist, builder_caps(builder), kernel)) {
        builder_decline(builder, "kernel %s has failed its self-test", kernel->shader->name);
    } else if (builder->kernels && !kernel_set_add(builder->kernels, kernel)) {
        builder_decline(builder, "it has more than %d kernels", MAX_LOWERING_KERNELS);
    } else if (builder->code) {
        append_dispatch(builder, dispatch);
    }
    builder->binding_count = 0;
}

// NULL when out of memory.
static const struct storage *take_temporary(struct code *code, uint64_t bytes) {
    if (code->temporaries_taken == code->temporary_count) {
        struct storage *temporaries = array_make_room(code->temporaries, code->temporary_count,
                                                      &code->temporary_capacity, sizeof *temporaries);
        if (!temporaries) {
            return NULL;
        }
        code->temporaries = temporaries;
        temporaries[code->temporary_count] = (struct storage){
            .address = window_address(code->first_window + code->temporary_count), .bytes = bytes};
        code->temporary_count++;
    }
    return &code->temporaries[code->temporaries_taken++];
}

struct range builder_temporary(struct builder *builder, uint64_t bytes) {
    builder->scratch_bytes += round_up(bytes, GPU_BUFFER_ALIGNMENT);
    const struct storage *temporary = builder->code && bytes ? take_temporary(builder->code, bytes) : NULL;
    if (builder->code && bytes && !temporary) {
        builder_decline(builder, "out of host memory");
    }
    return (struct range){temporary ? temporary->address : GPU_BUFFER_ALIGNMENT, bytes};
}

struct value builder_temporary_value(struct builder *builder, enum ggml_type type,
                                     const int64_t ne[GGML_MAX_DIMS]) {
    struct value value = value_packed(type, ne, 0);
    value.offset = builder_temporary(builder, value_bytes(&value)).address;
    return value;
}

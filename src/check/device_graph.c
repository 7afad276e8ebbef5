#include "check/device_graph.h"

#include "cases/elements.h"

#define GUARD_BYTES 1024

void outputs_finish(struct outputs *outputs) {
    for (size_t i = 0; i < COUNT_OF(outputs->bytes); i++) {
        free(outputs->bytes[i]);
    }
}

static struct ggml_tensor *counterpart(const struct device_graph *graph, const struct ggml_tensor *copied) {
    return copied ? graph->tensors[copied_tensor_of(copied) - graph->copy->tensors] : NULL;
}

static struct ggml_tensor *view_like(struct ggml_context *context, struct ggml_tensor *storage,
                                     const struct ggml_tensor *shape) {
    struct ggml_tensor *view = ggml_view_1d(context, storage, 0, shape->view_offs);
    memcpy(view->ne, shape->ne, sizeof view->ne);
    memcpy(view->nb, shape->nb, sizeof view->nb);
    return view;
}

struct ggml_tensor *device_graph_view(struct device_graph *graph, struct ggml_tensor *tensor) {
    return view_like(graph->context, tensor->view_src ? tensor->view_src : tensor, tensor);
}

void device_graph_init(struct device_graph *graph, const struct graph_copy *copy, ggml_backend_t backend) {
    const size_t bytes = (size_t)3 * GRAPH_COPY_MAX_TENSORS * ggml_tensor_overhead() + ggml_graph_overhead();
    *graph =
        (struct device_graph){copy, backend, ggml_init((struct ggml_init_params){bytes, .no_alloc = true})};
    for (int i = 0; i < copy->count; i++) {
        const struct ggml_tensor *copied = &copy->tensors[i].tensor;
        struct ggml_tensor *tensor = graph->tensors[i] =
            copied->view_src ? view_like(graph->context, counterpart(graph, copied->view_src), copied)
                             : ggml_dup_tensor(graph->context, copied);
        ggml_set_name(tensor, copied->name)->op = copied->op;
        memcpy(tensor->op_params, copied->op_params, sizeof tensor->op_params);
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            tensor->src[slot] = counterpart(graph, copied->src[slot]);
        }
        if (copy->tensors[i].is_output) {
            ggml_set_output(tensor);
        }
    }
}

void device_graph_finish(struct device_graph *graph) {
    ggml_backend_buffer_free(graph->buffer);
    ggml_free(graph->context);
}

bool device_graph_is_supported(const struct device_graph *graph) {
    for (int i = 0; i < graph->copy->count; i++) {
        if (tensor_is_computed(graph->tensors[i]) &&
            !ggml_backend_supports_op(graph->backend, graph->tensors[i])) {
            return false;
        }
    }
    return true;
}

// Scoria writes the sources of a graph's last node, for an evaluation callback to read. That would keep a
// fusion from ending there, so a graph of several nodes ends in a view of an input.
static void list_nodes(struct device_graph *graph) {
    graph->graph = ggml_new_graph(graph->context);
    int computed = 0;
    for (int i = 0; i < graph->copy->count; i++) {
        if (tensor_is_computed(graph->tensors[i])) {
            ggml_build_forward_expand(graph->graph, graph->tensors[i]);
            computed++;
        }
    }
    if (computed > 1) {
        ggml_build_forward_expand(graph->graph, device_graph_view(graph, graph->tensors[0]));
    }
}

// A guard starts right after a tensor's last byte, so that the smallest overrun shows.
static bool allocate(struct device_graph *graph) {
    ggml_backend_buffer_type_t type = ggml_backend_get_default_buffer_type(graph->backend);
    struct ggml_tensor *owners[GRAPH_COPY_MAX_TENSORS];
    int count = 0;
    for (int i = 0; i < graph->copy->count; i++) {
        if (!graph->tensors[i]->view_src) {
            owners[count++] = graph->tensors[i];
        }
    }
    size_t starts[COUNT_OF(graph->guards)] = {0}, ends[COUNT_OF(graph->guards)] = {0}; // of the guards
    for (int i = 0; i <= count; i++) {
        starts[i] = i ? ends[i - 1] + ggml_backend_buft_get_alloc_size(type, owners[i - 1]) : 0;
        ends[i] = round_up(starts[i] + GUARD_BYTES, ggml_backend_buft_get_alignment(type));
    }
    graph->buffer = ggml_backend_buft_alloc_buffer(type, ends[count]);
    if (!graph->buffer) {
        return false;
    }
    char *base = ggml_backend_buffer_get_base(graph->buffer);
    graph->guard_count = count + 1;
    for (int i = 0; i <= count; i++) {
        graph->guards[i] = ggml_new_tensor_1d(graph->context, GGML_TYPE_I8, (int64_t)(ends[i] - starts[i]));
        ggml_backend_tensor_alloc(graph->buffer, graph->guards[i], base + starts[i]);
        if (i < count) {
            ggml_backend_tensor_alloc(graph->buffer, owners[i], base + ends[i]);
        }
    }
    list_nodes(graph);
    for (struct ggml_tensor *tensor = ggml_get_first_tensor(graph->context); tensor;
         tensor = ggml_get_next_tensor(graph->context, tensor)) {
        if (tensor->view_src) {
            ggml_backend_view_init(tensor);
        }
    }
    return true;
}

static char *download(const struct ggml_tensor *tensor) {
    char *bytes = malloc(ggml_nbytes(tensor) + 1);
    GGML_ASSERT(bytes);
    ggml_backend_tensor_get(tensor, bytes, 0, ggml_nbytes(tensor));
    return bytes;
}

// By an upload: llama.cpp only ever clears a buffer to 0, and not every backend gets another value right.
static void fill_with_nan(struct ggml_tensor *tensor) {
    char *bytes = malloc(ggml_nbytes(tensor) + 1);
    GGML_ASSERT(bytes);
    ggml_backend_tensor_set(tensor, memset(bytes, 0xff, ggml_nbytes(tensor)), 0, ggml_nbytes(tensor));
    free(bytes);
}

static void upload(const struct device_graph *graph) {
    for (int i = 0; i < graph->guard_count; i++) {
        fill_with_nan(graph->guards[i]);
    }
    for (int i = 0; i < graph->copy->count; i++) {
        struct ggml_tensor *tensor = graph->tensors[i];
        if (graph->copy->tensors[i].memory) {
            ggml_backend_tensor_set(tensor, graph->copy->tensors[i].memory, 0, ggml_nbytes(tensor));
        } else if (!tensor->view_src) {
            fill_with_nan(tensor);
        }
    }
}

static bool guard_is_intact(const struct ggml_tensor *guard) {
    char *bytes = download(guard);
    const bool is_intact = bytes[0] == (char)0xff && memcmp(bytes, bytes + 1, ggml_nbytes(guard) - 1) == 0;
    free(bytes);
    return is_intact;
}

// Apart from the elements that nodes write through views of it, and from an optimiser's moments.
static bool input_is_intact(const struct device_graph *graph, int index) {
    const struct ggml_tensor *input = graph->tensors[index];
    const char *before = graph->copy->tensors[index].memory;
    char *after = download(input);
    for (int i = index; i < graph->copy->count; i++) {
        const struct ggml_tensor *node = graph->tensors[i];
        if (node->view_src == input && tensor_is_computed(node)) {
            elements_copy(node, after + node->view_offs, before + node->view_offs);
        }
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            if (node->src[slot] == input && op_writes_source(tensor_op(node), slot)) {
                elements_copy(input, after, before);
            }
        }
    }
    const bool is_intact = memcmp(after, before, ggml_nbytes(input)) == 0;
    free(after);
    return is_intact;
}

static bool fail(struct outcome *outcome, enum fault fault, const char *detail) {
    outcome->fault = fault;
    return error_set(&outcome->detail, "%s", detail);
}

bool device_graph_run(struct device_graph *graph, struct outputs *outputs, struct outcome *outcome) {
    if (!graph->buffer && !allocate(graph)) {
        return fail(outcome, FAULT_UNCHECKED, "the device has too little memory");
    }
    upload(graph);
    const enum ggml_status status = ggml_backend_graph_compute(graph->backend, graph->graph);
    if (status != GGML_STATUS_SUCCESS) {
        return fail(outcome, FAULT_STATUS, ggml_status_to_string(status));
    }
    for (int i = 0; i < graph->guard_count; i++) {
        if (!guard_is_intact(graph->guards[i])) {
            return fail(outcome, FAULT_STRAY_WRITE, "it wrote outside its tensors");
        }
    }
    for (int i = 0; i < graph->copy->count; i++) {
        if (graph->copy->tensors[i].memory && !input_is_intact(graph, i)) {
            return fail(outcome, FAULT_STRAY_WRITE, "it changed a source, or a gap in its result");
        }
    }
    for (int i = 0; i < graph->copy->count; i++) {
        outputs->bytes[i] = graph->copy->tensors[i].is_output ? download(graph->tensors[i]) : NULL;
    }
    return true;
}

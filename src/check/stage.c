#include "check/stage.h"

#include <string.h>

#include "cases/elements.h"

#define GUARD_BYTES 1024

static struct ggml_tensor *tensor_in(struct stage *stage, const struct specimen_slot *slot) {
    if (slot->root < 0 || !slot->is_view) {
        return slot->root < 0 ? NULL : stage->roots[slot->root];
    }
    struct ggml_tensor *view =
        ggml_view_1d(stage->context, stage->roots[slot->root], 0, slot->tensor.view_offs);
    memcpy(view->ne, slot->tensor.ne, sizeof view->ne);
    memcpy(view->nb, slot->tensor.nb, sizeof view->nb);
    return view;
}

void stage_init(struct stage *stage, const struct specimen *specimen, ggml_backend_t backend) {
    const size_t bytes = (size_t)4 * SPECIMEN_SLOTS * ggml_tensor_overhead() + 2 * ggml_graph_overhead();
    *stage = (struct stage){specimen, backend, ggml_init((struct ggml_init_params){bytes, .no_alloc = true})};
    for (int root = 0; root < specimen->root_count; root++) {
        stage->roots[root] = ggml_dup_tensor(stage->context, &specimen->roots[root]);
    }
    const struct ggml_tensor *node = &specimen->slots[SPECIMEN_RESULT].tensor;
    stage->node = ggml_set_name(tensor_in(stage, &specimen->slots[SPECIMEN_RESULT]), node->name);
    stage->node->op = node->op;
    memcpy(stage->node->op_params, node->op_params, sizeof node->op_params);
    for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
        stage->node->src[slot] = tensor_in(stage, &specimen->slots[slot]);
    }
    ggml_set_output(stage->node);
}

void stage_finish(struct stage *stage) {
    ggml_backend_buffer_free(stage->buffer);
    ggml_free(stage->context);
}

// A guard starts at its root's last byte, so that the smallest overrun shows.
static bool allocate(struct stage *stage) {
    ggml_backend_buffer_type_t type = ggml_backend_get_default_buffer_type(stage->backend);
    const int count = stage->specimen->root_count;
    GGML_ASSERT(count > 0);
    size_t starts[SPECIMEN_SLOTS + 1] = {0}, ends[SPECIMEN_SLOTS + 1] = {0}; // of the guards
    for (int i = 0; i <= count; i++) {
        starts[i] = i ? ends[i - 1] + ggml_backend_buft_get_alloc_size(type, stage->roots[i - 1]) : 0;
        ends[i] = round_up(starts[i] + GUARD_BYTES, ggml_backend_buft_get_alignment(type));
    }
    stage->buffer = ggml_backend_buft_alloc_buffer(type, ends[count]);
    if (!stage->buffer) {
        return false;
    }
    char *base = ggml_backend_buffer_get_base(stage->buffer);
    for (int i = 0; i <= count; i++) {
        stage->guards[i] = ggml_new_tensor_1d(stage->context, GGML_TYPE_I8, (int64_t)(ends[i] - starts[i]));
        ggml_backend_tensor_alloc(stage->buffer, stage->guards[i], base + starts[i]);
        if (i < count) {
            ggml_backend_tensor_alloc(stage->buffer, stage->roots[i], base + ends[i]);
        }
    }
    for (struct ggml_tensor *tensor = ggml_get_first_tensor(stage->context); tensor;
         tensor = ggml_get_next_tensor(stage->context, tensor)) {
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
static void arm_guard(struct ggml_tensor *guard) {
    char *bytes = malloc(ggml_nbytes(guard));
    GGML_ASSERT(bytes);
    ggml_backend_tensor_set(guard, memset(bytes, 0xff, ggml_nbytes(guard)), 0, ggml_nbytes(guard));
    free(bytes);
}

static bool guard_is_intact(const struct ggml_tensor *guard) {
    char *bytes = download(guard);
    const bool is_intact = bytes[0] == (char)0xff && memcmp(bytes, bytes + 1, ggml_nbytes(guard) - 1) == 0;
    free(bytes);
    return is_intact;
}

// Apart from the result's own elements.
static bool root_is_intact(const struct stage *stage, int root) {
    const struct specimen_slot *result = &stage->specimen->slots[SPECIMEN_RESULT];
    const char *before = stage->specimen->bytes[root];
    char *after = download(stage->roots[root]);
    if (root == result->root) {
        elements_copy(&result->tensor, after + result->tensor.view_offs, before + result->tensor.view_offs);
    }
    const bool is_intact = memcmp(after, before, ggml_nbytes(stage->roots[root])) == 0;
    free(after);
    return is_intact;
}

static void *fail(struct outcome *outcome, enum fault fault, const char *detail) {
    outcome->fault = fault;
    error_set(&outcome->detail, "%s", detail);
    return NULL;
}

void *stage_run(struct stage *stage, struct outcome *outcome) {
    const struct specimen *specimen = stage->specimen;
    if (!stage->buffer && !allocate(stage)) {
        return fail(outcome, FAULT_UNCHECKED, "the device has too little memory");
    }
    for (int i = 0; i <= specimen->root_count; i++) {
        arm_guard(stage->guards[i]);
    }
    for (int root = 0; root < specimen->root_count; root++) {
        ggml_backend_tensor_set(stage->roots[root], specimen->bytes[root], 0,
                                ggml_nbytes(stage->roots[root]));
    }
    struct ggml_cgraph *graph = ggml_new_graph(stage->context);
    ggml_build_forward_expand(graph, stage->node);
    const enum ggml_status status = ggml_backend_graph_compute(stage->backend, graph);
    if (status != GGML_STATUS_SUCCESS) {
        return fail(outcome, FAULT_STATUS, ggml_status_to_string(status));
    }
    for (int i = 0; i <= specimen->root_count; i++) {
        if (!guard_is_intact(stage->guards[i])) {
            return fail(outcome, FAULT_STRAY_WRITE, "it wrote outside its tensors");
        }
        if (i < specimen->root_count && !root_is_intact(stage, i)) {
            return fail(outcome, FAULT_STRAY_WRITE, "it changed a source, or a gap in its result");
        }
    }
    return download(stage->roots[specimen->slots[SPECIMEN_RESULT].root]);
}

#include "cases/graph_copy.h"

#include <math.h>

#include "cases/compare.h"
#include "cases/elements.h"
#include "cases/rounding.h"

bool tensor_is_computed(const struct ggml_tensor *tensor) {
    return !op_is_idle(tensor_op(tensor));
}

struct copied_tensor *graph_copy_find(struct graph_copy *copy, const struct ggml_tensor *original) {
    for (int i = 0; i < copy->count; i++) {
        if (copy->tensors[i].original == original) {
            return &copy->tensors[i];
        }
    }
    return NULL;
}

// Points `*link` at the copy of the tensor that it points at. Fails when the copy is full.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the graph, which is small
static bool redirect(struct graph_copy *copy, struct ggml_tensor **link) {
    struct copied_tensor *found = *link ? graph_copy_find(copy, *link) : NULL;
    if (*link && !found) {
        struct ggml_tensor tensor = **link;
        tensor.data = tensor.extra = NULL;
        tensor.buffer = NULL;
        bool ok = true;
        for (int slot = 0; ok && slot < GGML_MAX_SRC; slot++) {
            // ggml's cast is a CPY that names itself as the target.
            ok = tensor.src[slot] == *link || redirect(copy, &tensor.src[slot]);
        }
        if (!ok || !redirect(copy, &tensor.view_src) || copy->count == GRAPH_COPY_MAX_TENSORS) {
            return false;
        }
        found = &copy->tensors[copy->count++];
        *found = (struct copied_tensor){tensor, *link};
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            found->tensor.src[slot] = tensor.src[slot] == *link ? &found->tensor : tensor.src[slot];
        }
    }
    *link = found ? &found->tensor : NULL;
    return true;
}

struct graph_copy *graph_copy_create(struct ggml_tensor *const tensors[], int count, struct error *error) {
    struct graph_copy *copy = calloc(1, sizeof *copy);
    if (!copy) {
        error_set(error, "out of host memory");
        return NULL;
    }
    for (int i = 0; i < count; i++) {
        struct ggml_tensor *tensor = tensors[i];
        if (!redirect(copy, &tensor)) {
            error_set(error, "the graph has more than %d tensors", GRAPH_COPY_MAX_TENSORS);
            free(copy);
            return NULL;
        }
    }
    return copy;
}

void graph_copy_destroy(struct graph_copy *copy) {
    for (int i = 0; copy && i < copy->count; i++) {
        free(copy->tensors[i].memory);
    }
    free(copy);
}

// The first byte of the storage that a view is of, in the version that its sources have left.
static char *viewed_bytes(const struct ggml_tensor *view) {
    const struct ggml_tensor *latest = view->view_src;
    for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
        const struct ggml_tensor *source = view->src[slot];
        latest = source && source->view_src == view->view_src && source > latest ? source : latest;
    }
    return (char *)latest->data - latest->view_offs;
}

static bool place(struct copied_tensor *copied) {
    struct ggml_tensor *tensor = &copied->tensor;
    char *viewed = tensor->view_src ? viewed_bytes(tensor) : NULL;
    if (viewed && !tensor_is_computed(tensor)) {
        tensor->data = viewed + tensor->view_offs;
        return true;
    }
    if (!copied->memory) {
        const size_t bytes = ggml_nbytes(viewed ? tensor->view_src : tensor);
        copied->memory = malloc(bytes + 1);
        if (!copied->memory) {
            return false;
        }
        if (viewed) {
            memcpy(copied->memory, viewed, bytes);
            copied->before = viewed + tensor->view_offs;
        } else {
            memset(copied->memory, 0xff, bytes);
        }
    }
    tensor->data = (char *)copied->memory + tensor->view_offs;
    return true;
}

bool graph_copy_compute(struct graph_copy *copy, ggml_backend_t cpu, struct error *error) {
    for (struct copied_tensor *copied = copy->tensors; copied < copy->tensors + copy->count; copied++) {
        struct ggml_tensor *tensor = &copied->tensor;
        if (!place(copied)) {
            return error_set(error, "out of host memory");
        }
        copied->tolerance = tensor_is_computed(tensor) ? compare_tolerance(tensor) : 0;
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            if (tensor->src[slot]) {
                copied->tolerance = fmax(copied->tolerance, copied_tensor_of(tensor->src[slot])->tolerance);
            }
        }
        if (tensor_is_computed(tensor) && !reference_compute(cpu, tensor, error)) {
            return false;
        }
    }
    return true;
}

// Preloaded, this makes ggml look like another release, as these variables say:
//
//     ALTERED_VERSION  what ggml_version returns
//     ALTERED_OP       the CPU backend makes the results of this op or function 1% larger
//     ALTERED_STRUCT   `tensor` is larger; `device` has a further callback; `api` gives the backends API 4
#define _GNU_SOURCE // for RTLD_NEXT
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include <ggml-backend-impl.h>
#include <ggml-impl.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static bool is_set_to(const char *variable, const char *value) {
    const char *given = getenv(variable);
    return given && strcmp(given, value) == 0;
}

const char *ggml_version(void) {
    const char *version = getenv("ALTERED_VERSION");
    return version ? version : "0.29.1";
}

size_t ggml_tensor_overhead(void) {
    return REAL(ggml_tensor_overhead)() + (is_set_to("ALTERED_STRUCT", "tensor") ? 16 : 0);
}

// As if a callback had been inserted before this one. Only Scoria's probe has a device whose callbacks are
// all one.
bool ggml_backend_dev_supports_op(ggml_backend_dev_t device, const struct ggml_tensor *op) {
    const bool is_probe = (void *)device->iface.get_name == (void *)device->iface.get_description;
    return is_probe && is_set_to("ALTERED_STRUCT", "device") ? device->iface.supports_buft(device, (void *)op)
                                                             : REAL(ggml_backend_dev_supports_op)(device, op);
}

ggml_backend_reg_t ggml_backend_reg_get(size_t index) {
    static struct ggml_backend_reg copy;
    ggml_backend_reg_t registry = REAL(ggml_backend_reg_get)(index);
    if (index > 0 || !is_set_to("ALTERED_STRUCT", "api")) {
        return registry;
    }
    copy = *registry;
    copy.api_version = 4;
    return &copy;
}

static enum ggml_status (*cpu_compute)(ggml_backend_t backend, struct ggml_cgraph *graph);

static enum ggml_status compute_altered(ggml_backend_t backend, struct ggml_cgraph *graph) {
    enum ggml_status status = GGML_STATUS_SUCCESS;
    for (int i = 0; status == GGML_STATUS_SUCCESS && i < graph->n_nodes; i++) {
        struct ggml_cgraph one = *graph;
        one.nodes += i;
        one.n_nodes = 1;
        status = cpu_compute(backend, &one);
        struct ggml_tensor *node = graph->nodes[i];
        if (is_set_to("ALTERED_OP", ggml_op_desc(node)) && node->type == GGML_TYPE_F32 &&
            ggml_is_contiguous(node)) {
            for (int64_t element = 0; element < ggml_nelements(node); element++) {
                ((float *)node->data)[element] *= 1.01F;
            }
        }
    }
    return status;
}

ggml_backend_t ggml_backend_dev_init(ggml_backend_dev_t device, const char *params) {
    ggml_backend_t backend = REAL(ggml_backend_dev_init)(device, params);
    if (getenv("ALTERED_OP") && !params && ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU) {
        cpu_compute = backend->iface.graph_compute;
        backend->iface.graph_compute = compute_altered;
    }
    return backend;
}

// ggml's stream interface. All streams of a GPU share its one ordered queue.
#include "base/log.h"
#include "graph/executor.h"
#include "graph/fuse.h"
#include "plugin/plugin.h"

// A download into pinned memory that has not been waited for.
struct pending_download {
    void *data;
    size_t bytes;
};

struct backend {
    struct ggml_backend ggml; // first, so that ggml's pointer is ours
    struct gpu_device *gpu;
    struct executor *executor;
    struct pending_download pending[16];
    size_t pending_count;
};

static struct backend *backend_of(ggml_backend_t backend) {
    return (struct backend *)backend;
}

static const char *get_name(ggml_backend_t backend) {
    return device_of(backend->device)->name;
}

// This cannot return a status, so after a failure the results read as NaN, never as the last token's.
static void synchronize(ggml_backend_t self) {
    struct backend *backend = backend_of(self);
    const bool finished = gpu_settle(backend->gpu);
    for (size_t i = 0; !finished && i < backend->pending_count; i++) {
        const struct pending_download *download = &backend->pending[i];
        if (pinned_span(backend->gpu, download->data, download->bytes).buffer) {
            memset(download->data, 0xff, download->bytes);
        }
    }
    backend->pending_count = 0;
}

static void free_backend(ggml_backend_t backend) {
    synchronize(backend);
    executor_destroy(backend_of(backend)->executor);
    free(backend);
}

static void set_tensor_async(ggml_backend_t self, struct ggml_tensor *tensor, const void *data, size_t offset,
                             size_t bytes) {
    struct gpu_device *gpu = backend_of(self)->gpu;
    const struct gpu_span target = tensor_span(gpu, tensor, offset);
    const struct gpu_span source = pinned_span(gpu, data, bytes);
    if (target.buffer && source.buffer) {
        gpu_copy(target, source, bytes);
    } else {
        ggml_backend_tensor_set(tensor, data, offset, bytes);
    }
}

static void get_tensor_async(ggml_backend_t self, const struct ggml_tensor *tensor, void *data, size_t offset,
                             size_t bytes) {
    struct backend *backend = backend_of(self);
    const struct gpu_span source = tensor_span(backend->gpu, tensor, offset);
    const struct gpu_span target = pinned_span(backend->gpu, data, bytes);
    if (!source.buffer || !target.buffer) {
        ggml_backend_tensor_get(tensor, data, offset, bytes);
        return;
    }
    if (backend->pending_count == COUNT_OF(backend->pending)) {
        synchronize(self);
    }
    backend->pending[backend->pending_count++] = (struct pending_download){data, bytes};
    gpu_copy(target, source, bytes);
}

static bool cpy_tensor_async(ggml_backend_t source_backend, ggml_backend_t target_backend,
                             const struct ggml_tensor *source, struct ggml_tensor *target) {
    (void)source_backend;
    return tensor_copy_within(backend_of(target_backend)->gpu, source, target);
}

static enum ggml_status graph_compute(ggml_backend_t self, struct ggml_cgraph *host_graph) {
    const struct graph graph = host_graph_wrap(host_graph);
    struct error error = {0};
    if (!executor_run(backend_of(self)->executor, &graph, &error)) {
        log_line(LOG_ERROR, "%s: %s", get_name(self), error.text);
        return GGML_STATUS_FAILED;
    }
    return GGML_STATUS_SUCCESS;
}

// Keeps the allocator from laying a fusion's result, or a node that it passes, over one of its inputs.
static void graph_optimize(ggml_backend_t self, struct ggml_cgraph *host_graph,
                           struct ggml_backend_graph_optimize_params *parameters) {
    struct graph graph = host_graph_wrap(host_graph);
    graph.is_observed = false;
    struct fuser fuser;
    if (parameters && fuser_init(&fuser, backend_of(self)->gpu, &graph, false)) {
        fuser_list_lifetimes(&fuser, parameters->add_alloc_dep, parameters->user_data);
        fuser_finish(&fuser);
    }
}

static void event_record(ggml_backend_t self, ggml_backend_event_t event) {
    event_of(event)->ticket = gpu_flush(backend_of(self)->gpu);
}

static void event_wait(ggml_backend_t self, ggml_backend_event_t event) {
    const bool same_queue =
        event->device->reg == self->device->reg && device_of(event->device)->gpu == backend_of(self)->gpu;
    if (!same_queue) {
        ggml_backend_event_synchronize(event);
    }
}

ggml_backend_t backend_create(ggml_backend_dev_t device, const char *parameters) {
    static ggml_guid guid = {0x5c, 0x02, 0x1a, 0x7e, 0x93, 0x4b, 0x46, 0xd1,
                             0xa8, 0x3f, 0x60, 0xe2, 0x19, 0xc7, 0x75, 0xbd};
    (void)parameters;
    struct gpu_device *gpu = device_of(device)->gpu;
    struct error error = {0};
    struct backend *backend = gpu_device_open(gpu, &error) ? malloc(sizeof *backend) : NULL;
    struct executor *executor = backend ? executor_create(gpu) : NULL;
    if (!executor) {
        error_set(&error, "out of host memory");
        log_line(LOG_ERROR, "%s: %s", device_of(device)->name, error.text);
        free(backend);
        return NULL;
    }
    *backend = (struct backend){.ggml = {.guid = &guid,
                                         .iface = {.get_name = get_name,
                                                   .free = free_backend,
                                                   .set_tensor_async = set_tensor_async,
                                                   .get_tensor_async = get_tensor_async,
                                                   .cpy_tensor_async = cpy_tensor_async,
                                                   .synchronize = synchronize,
                                                   .graph_compute = graph_compute,
                                                   .event_record = event_record,
                                                   .event_wait = event_wait,
                                                   .graph_optimize = graph_optimize},
                                         .device = device},
                                .gpu = gpu,
                                .executor = executor};
    return &backend->ggml;
}

// ggml's stream interface. All streams of a GPU share its one ordered queue.
#include "base/log.h"
#include "ggml-impl.h"
#include "gpu/exchange.h"
#include "plugin/alloc_deps.h"
#include "plugin/import.h"
#include "plugin/modes.h"
#include "plugin/plugin.h"
#include "plugin/preparation.h"
#include "plugin/stream.h"

struct backend {
    struct ggml_backend ggml; // first, so that ggml's pointer is ours
    struct gpu_device *gpu;
    struct stream stream;
    uint64_t first_arena_bytes;     // its share of the device's arena_bytes
    struct preparation preparation; // until the first graph is computed
    bool has_computed;
    bool awaits_download;   // into pinned memory, where its caller will read it unasked
    bool has_fresh_failure; // the last graph failed on a healthy device, and its status says so
};

static struct backend *backend_of(ggml_backend_t backend) {
    return (struct backend *)backend;
}

static const char *get_name(ggml_backend_t backend) {
    return device_of(backend->device)->name;
}

bool backend_is_ours(ggml_backend_t backend) {
    return backend && backend->iface.get_name == get_name;
}

// ggml_backend_graph_compute synchronizes before it returns a graph's status, so a failure that is in that
// status passes here once.
static void synchronize(ggml_backend_t self) {
    struct backend *backend = backend_of(self);
    const bool is_in_status = backend->has_fresh_failure && !backend->awaits_download;
    backend->has_fresh_failure = backend->awaits_download = false;
    if (!gpu_settle(backend->gpu) && !is_in_status) {
        device_stop_if_failed(self->device);
    }
}

static void free_backend(ggml_backend_t self) {
    gpu_settle(backend_of(self)->gpu);
    preparation_clear(&backend_of(self)->preparation);
    stream_finish(&backend_of(self)->stream);
    device_of(self->device)->arena_bytes -= backend_of(self)->first_arena_bytes;
    free(self);
}

static void set_tensor_async(ggml_backend_t self, struct ggml_tensor *tensor, const void *data, size_t offset,
                             size_t bytes) {
    struct gpu_device *gpu = backend_of(self)->gpu;
    const struct gpu_span target = tensor_span(gpu, tensor, offset);
    const struct gpu_span source = pinned_span(gpu, data, bytes);
    if (target.buffer && source.buffer) {
        gpu_copy(target, source, bytes);
        device_stop_if_failed(self->device);
    } else {
        ggml_backend_tensor_set(tensor, data, offset, bytes);
    }
}

static void get_tensor_2d_async(ggml_backend_t self, const struct ggml_tensor *tensor, void *data,
                                size_t offset, size_t bytes, size_t count, size_t stride,
                                size_t data_stride) {
    struct backend *backend = backend_of(self);
    const struct gpu_span source = tensor_span(backend->gpu, tensor, offset);
    const struct gpu_span target = pinned_span(backend->gpu, data, (count - 1) * data_stride + bytes);
    if (!source.buffer || !target.buffer) {
        ggml_backend_tensor_get_2d(tensor, data, offset, bytes, count, stride, data_stride);
        return;
    }
    backend->awaits_download = true;
    for (size_t row = 0; row < count; row++) {
        gpu_copy((struct gpu_span){target.buffer, target.offset + row * data_stride},
                 (struct gpu_span){source.buffer, source.offset + row * stride}, bytes);
    }
}

static void get_tensor_async(ggml_backend_t self, const struct ggml_tensor *tensor, void *data, size_t offset,
                             size_t bytes) {
    get_tensor_2d_async(self, tensor, data, offset, bytes, 1, bytes, bytes);
}

static bool copy_between(struct gpu_device *sender, struct gpu_device *receiver,
                         const struct ggml_tensor *source, const struct ggml_tensor *target) {
    if (sender == receiver || !tensor_span(sender, source, 0).buffer ||
        !tensor_span(receiver, target, 0).buffer || !gpu_link(sender, receiver, &(struct error){0})) {
        return false;
    }
    for (size_t done = 0; done < ggml_nbytes(source); done += GPU_PARCEL_BYTES) {
        gpu_exchange(&(struct gpu_parcel){tensor_span(sender, source, done),
                                          min_u64(ggml_nbytes(source) - done, GPU_PARCEL_BYTES),
                                          {tensor_span(receiver, target, done)},
                                          1},
                     1);
    }
    return true;
}

static bool cpy_tensor_async(ggml_backend_t source_backend, ggml_backend_t self,
                             const struct ggml_tensor *source, struct ggml_tensor *target) {
    return tensor_copy_within(self->device, source, target) ||
           (backend_is_ours(source_backend) &&
            copy_between(backend_of(source_backend)->gpu, backend_of(self)->gpu, source, target));
}

// llama.cpp drops the status of a K-shift and of an optimiser step, so every failure is latched as well.
static enum ggml_status graph_compute(ggml_backend_t self, struct ggml_cgraph *graph) {
    struct backend *backend = backend_of(self);
    struct error error = {0};
    backend->has_computed = true;
    preparation_clear(&backend->preparation);
    device_of(self->device)->allocates_state_update = false;
    if (gpu_check(backend->gpu, &error) && stream_run(&backend->stream, graph, &error)) {
        return GGML_STATUS_SUCCESS;
    }
    log_line(LOG_ERROR, "%s: %s", get_name(self), error.text);
    backend->has_fresh_failure = gpu_check(backend->gpu, &error);
    gpu_fail(backend->gpu, &error);
    if (gpu_device_settings(backend->gpu)->verify) { // llama-server would carry on, and could end with 0
        device_stop_if_failed(self->device);
    }
    return GGML_STATUS_FAILED;
}

// A split shares the hash set of its whole graph.
static bool has_output(const struct ggml_hash_set *tensors) {
    for (size_t i = 0; i < tensors->size; i++) {
        if (ggml_bitset_get(tensors->used, i) && tensors->keys[i]->flags & GGML_TENSOR_FLAG_OUTPUT) {
            return true;
        }
    }
    return false;
}

// Whether the split ends by writing into a tensor that exists already, and its whole graph has no output.
static bool only_updates_state(const struct ggml_cgraph *split) {
    const struct ggml_tensor *last = split->n_nodes ? split->nodes[split->n_nodes - 1] : NULL;
    return last && tensor_runs(last) && last->view_src && last->view_src->data &&
           !has_output(&split->visited_hash_set);
}

// A software device compiles so slowly that it is better off with only the kernels that it runs.
static bool prepares(const struct gpu_device *gpu) {
    const struct settings *settings = gpu_device_settings(gpu);
    return !settings->prepare_off && !settings->serial && !settings->verify &&
           (gpu_device_caps(gpu)->kind != GPU_SOFTWARE || settings->prepares_software);
}

// The scheduler calls this for each split, and then allocates the whole graph.
static void graph_optimize(ggml_backend_t self, struct ggml_cgraph *split,
                           struct ggml_backend_graph_optimize_params *parameters) {
    alloc_deps_add(split, parameters);
    struct backend *backend = backend_of(self);
    if (!backend->has_computed && prepares(backend->gpu)) {
        preparation_add(&backend->preparation, &backend->stream.executor, split);
    }
    if (backend->has_computed && only_updates_state(split)) {
        device_of(self->device)->allocates_state_update = true;
    }
}

static void event_record(ggml_backend_t self, ggml_backend_event_t event) {
    event_of(event)->timeline_value = gpu_flush(backend_of(self)->gpu);
}

static void event_wait(ggml_backend_t self, ggml_backend_event_t event) {
    const bool same_queue =
        event->device->reg == self->device->reg && device_of(event->device)->gpu == backend_of(self)->gpu;
    if (!same_queue) {
        ggml_backend_event_synchronize(event);
    }
}

static const struct ggml_backend_i stream_calls = {.get_name = get_name,
                                                   .free = free_backend,
                                                   .set_tensor_async = set_tensor_async,
                                                   .get_tensor_async = get_tensor_async,
                                                   .get_tensor_2d_async = get_tensor_2d_async,
                                                   .cpy_tensor_async = cpy_tensor_async,
                                                   .synchronize = synchronize,
                                                   .graph_compute = graph_compute,
                                                   .event_record = event_record,
                                                   .event_wait = event_wait,
                                                   .graph_optimize = graph_optimize};

struct executor *backend_executor(ggml_backend_t backend) {
    return &backend_of(backend)->stream.executor;
}

ggml_backend_t backend_create(ggml_backend_dev_t device, const char *parameters) {
    static ggml_guid guid = {0x5c, 0x02, 0x1a, 0x7e, 0x93, 0x4b, 0x46, 0xd1,
                             0xa8, 0x3f, 0x60, 0xe2, 0x19, 0xc7, 0x75, 0xbd};
    (void)parameters;
    struct gpu_device *gpu = device_of(device)->gpu;
    struct error error = {0};
    struct backend *backend = gpu_device_open(gpu, &error) ? malloc(sizeof *backend) : NULL;
    if (backend) {
        *backend =
            (struct backend){.ggml = {.guid = &guid, .iface = stream_calls, .device = device}, .gpu = gpu};
        if (stream_init(&backend->stream, gpu, &error)) {
            const struct gpu_buffer *arena = backend->stream.executor.arena;
            backend->first_arena_bytes = arena ? gpu_buffer_range(arena).bytes : 0;
            device_of(device)->arena_bytes += backend->first_arena_bytes;
            return &backend->ggml;
        }
        stream_finish(&backend->stream);
    }
    error_set(&error, "out of host memory");
    log_line(LOG_ERROR, "%s: %s", device_of(device)->name, error.text);
    free(backend);
    return NULL;
}

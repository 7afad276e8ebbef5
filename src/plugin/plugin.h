// What the files of the plug-in share.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "gpu/queue.h"
#include "plugin/layout.h"

// A ggml device.
struct device {
    struct ggml_backend_device ggml; // first, so that ggml's pointer is ours
    ggml_backend_buffer_type_t buffer_type, host_buffer_type;
    struct words type_words[2]; // of those two
    struct gpu_device *gpu;
    char name[20], host_buffer_name[24];
    // The graph that is being allocated only updates state, as a K-shift does. If its buffer does not fit,
    // llama.cpp carries on without the update.
    atomic_bool allocates_state_update;
    _Atomic uint64_t arena_bytes; // that its live streams took when they were created
};

static inline struct device *device_of(ggml_backend_dev_t device) {
    return (struct device *)device;
}

static inline struct device *device_of_type(ggml_backend_buffer_type_t type) {
    return device_of(ggml_backend_buft_get_device(type));
}

struct event {
    struct ggml_backend_event ggml;
    gpu_timeline_value timeline_value; // of the work before its last recording; 0 if there was none
};

static inline struct event *event_of(ggml_backend_event_t event) {
    return (struct event *)event;
}

// registry.c: the entry points. NULL and 0 if Scoria has no device to offer in this program.
OS_EXPORT ggml_backend_reg_t ggml_backend_init(void);
OS_EXPORT int ggml_backend_score(void);

// device.c
void device_init(struct device *device, ggml_backend_reg_t registry, struct gpu_device *gpu, size_t index);
// For the calls that cannot return a status: stops the process through ggml_abort, with the cause.
void device_stop_if_failed(ggml_backend_dev_t device);

// offload.c: whether a node whose weights are in host memory is worth uploading them for.
bool offload_op(ggml_backend_dev_t device, const struct ggml_tensor *node);

// buffer.c
extern const struct buffer_type_calls device_buffer_type;
static inline ggml_backend_buffer_t tensor_buffer(const struct ggml_tensor *tensor) {
    return tensor->view_src ? tensor->view_src->buffer : tensor->buffer;
}
// Where a tensor's byte at `offset` is. The span has no buffer unless the tensor is in this GPU's memory.
struct gpu_span tensor_span(const struct gpu_device *gpu, const struct ggml_tensor *tensor, size_t offset);
// Queues the copy if both tensors are in this GPU's memory.
bool tensor_copy_within(ggml_backend_dev_t device, const struct ggml_tensor *source,
                        struct ggml_tensor *target);

// host_buffer.c
extern const struct buffer_type_calls host_buffer_type;
// The span has no buffer unless the bytes are pinned for this GPU.
struct gpu_span pinned_span(const struct gpu_device *gpu, const void *data, size_t bytes);

// backend.c
ggml_backend_t backend_create(ggml_backend_dev_t device, const char *parameters);
bool backend_is_ours(ggml_backend_t backend);
struct executor *backend_executor(ggml_backend_t backend);

// Buffers in device memory. The base that ggml sees is the device address.
#include "base/log.h"
#include "plugin/launch.h"
#include "plugin/plugin.h"

// From pinned memory, more than this is fetched and waited for sooner than it is copied to staging.
#define MOST_STAGED_BYTES (256 * KIB)

static struct gpu_device *gpu_of(ggml_backend_buffer_t buffer) {
    return device_of(buffer_device(buffer))->gpu;
}

static void free_buffer(ggml_backend_buffer_t buffer) {
    gpu_buffer_destroy(buffer_context(buffer));
}

static void *get_base(ggml_backend_buffer_t buffer) {
    const uintptr_t address = gpu_buffer_range(buffer_context(buffer)).address;
    return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

static void memset_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, uint8_t value,
                          size_t offset, size_t bytes) {
    gpu_fill(tensor_span(gpu_of(buffer), tensor, offset), value, bytes);
    device_stop_if_failed(buffer_device(buffer));
}

static void set_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, const void *data,
                       size_t offset, size_t bytes) {
    struct gpu_device *gpu = gpu_of(buffer);
    const struct gpu_span target = tensor_span(gpu, tensor, offset);
    const struct gpu_span source =
        bytes > MOST_STAGED_BYTES ? pinned_span(gpu, data, bytes) : (struct gpu_span){0};
    if (source.buffer) {
        gpu_copy(target, source, bytes);
        gpu_finish(gpu);
    } else {
        gpu_upload(target, data, bytes);
    }
    device_stop_if_failed(buffer_device(buffer));
}

static void set_tensor_2d(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, const void *data,
                          size_t offset, size_t bytes, size_t count, size_t stride, size_t data_stride) {
    gpu_upload_rows(&(struct gpu_rows){tensor_span(gpu_of(buffer), tensor, offset), bytes, count, stride,
                                       (void *)data, data_stride});
    device_stop_if_failed(buffer_device(buffer));
}

// A graph's results are read a few at a time, and a cache is read in long series.
static void get_tensor_2d(ggml_backend_buffer_t buffer, const struct ggml_tensor *tensor, void *data,
                          size_t offset, size_t bytes, size_t count, size_t stride, size_t data_stride) {
    const struct gpu_rows rows = {
        tensor_span(gpu_of(buffer), tensor, offset), bytes, count, stride, data, data_stride};
    if (ggml_backend_buffer_get_usage(buffer) != GGML_BACKEND_BUFFER_USAGE_COMPUTE) {
        gpu_download_ahead(&rows);
    } else {
        gpu_download_rows(&rows, 1);
    }
    device_stop_if_failed(buffer_device(buffer));
}

static void get_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor *tensor, void *data,
                       size_t offset, size_t bytes) {
    get_tensor_2d(buffer, tensor, data, offset, bytes, 1, bytes, bytes);
}

// Uploads and copies within the device never wait, so ggml's own loops over them are as good as a batch.
static void get_tensor_n(ggml_backend_buffer_t buffer, const struct ggml_tensor *const *tensors,
                         void *const *data, const size_t *offsets, const size_t *bytes, size_t count) {
    struct gpu_rows *rows = malloc(count * sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        if (rows) {
            rows[i] = (struct gpu_rows){tensor_span(gpu_of(buffer), tensors[i], offsets[i]), bytes[i], 1,
                                        .data = data[i]};
        } else {
            get_tensor(buffer, tensors[i], data[i], offsets[i], bytes[i]);
        }
    }
    if (rows && count) {
        gpu_download_rows(rows, count);
    }
    free(rows);
    device_stop_if_failed(buffer_device(buffer));
}

bool tensor_copy_within(ggml_backend_dev_t device, const struct ggml_tensor *source,
                        struct ggml_tensor *target) {
    const struct gpu_device *gpu = device_of(device)->gpu;
    const struct gpu_span from = tensor_span(gpu, source, 0);
    const struct gpu_span to = tensor_span(gpu, target, 0);
    if (!from.buffer || !to.buffer ||
        ranges_overlap((struct range){(uintptr_t)source->data, ggml_nbytes(source)},
                       (struct range){(uintptr_t)target->data, ggml_nbytes(target)})) {
        return false;
    }
    gpu_copy(to, from, ggml_nbytes(source));
    device_stop_if_failed(device);
    return true;
}

static bool cpy_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor *source,
                       struct ggml_tensor *target) {
    return tensor_copy_within(buffer_device(buffer), source, target);
}

static void clear(ggml_backend_buffer_t buffer, uint8_t value) {
    gpu_fill((struct gpu_span){buffer_context(buffer), 0}, value, ggml_backend_buffer_get_size(buffer));
    device_stop_if_failed(buffer_device(buffer));
}

static const struct buffer_calls calls = {.free_buffer = free_buffer,
                                          .get_base = get_base,
                                          .memset_tensor = memset_tensor,
                                          .set_tensor = set_tensor,
                                          .get_tensor = get_tensor,
                                          .set_tensor_2d = set_tensor_2d,
                                          .get_tensor_2d = get_tensor_2d,
                                          .get_tensor_n = get_tensor_n,
                                          .cpy_tensor = cpy_tensor,
                                          .clear = clear};

struct gpu_span tensor_span(const struct gpu_device *gpu, const struct ggml_tensor *tensor, size_t offset) {
    ggml_backend_buffer_t buffer = tensor_buffer(tensor);
    if (!buffer || !buffer_has_calls(buffer, &calls) || gpu_of(buffer) != gpu) {
        return (struct gpu_span){0};
    }
    return (struct gpu_span){buffer_context(buffer), (uintptr_t)tensor->data -
                                                         gpu_buffer_range(buffer_context(buffer)).address +
                                                         offset};
}

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t bytes) {
    struct gpu_device *gpu = device_of_type(type)->gpu;
    struct error error = {0};
    struct gpu_buffer *memory =
        gpu_device_open(gpu, &error) ? gpu_buffer_create(gpu, GPU_MEMORY_DEVICE, bytes, &error) : NULL;
    if (!memory) {
        log_line(LOG_ERROR, "%s", error.text);
        if (device_of_type(type)->allocates_state_update) {
            struct error cause = {0};
            error_set(&cause, "an update of the cache was lost: %s", error.text);
            gpu_fail(gpu, &cause);
        }
        return NULL;
    }
    launch_report_use();
    return buffer_create(type, &calls, memory, bytes);
}

static const char *get_name(ggml_backend_buffer_type_t type) {
    return device_of_type(type)->name;
}

static size_t get_alignment(ggml_backend_buffer_type_t type) {
    (void)type;
    return GPU_BUFFER_ALIGNMENT;
}

static size_t get_max_size(ggml_backend_buffer_type_t type) {
    return gpu_device_caps(device_of_type(type)->gpu)->packing.buffer_bytes;
}

const struct buffer_type_calls device_buffer_type = {get_name, alloc_buffer, get_alignment, get_max_size};

// Pinned host buffers: ordinary CPU buffers to ggml, which the device can copy to and from directly.
#include "base/log.h"
#include "plugin/plugin.h"

// On an integrated GPU pinned memory comes out of the heaps that hold the tensors, and llama.cpp does not
// count it against them. A graph's inputs and outputs are below this size; weights that stay on the CPU are
// not.
#define MOST_SHARED_PINNED_BYTES (64 * MIB)

struct pinned {
    struct gpu_device *gpu;
    struct gpu_buffer *memory;
    struct pinned *next;
};

static pthread_mutex_t pinned_lock = PTHREAD_MUTEX_INITIALIZER;
static struct pinned *pinned_list;

struct gpu_span pinned_span(const struct gpu_device *gpu, const void *data, size_t bytes) {
    struct gpu_span span = {0};
    pthread_mutex_lock(&pinned_lock);
    for (const struct pinned *pinned = pinned_list; pinned && !span.buffer; pinned = pinned->next) {
        const uint64_t offset = (uintptr_t)data - (uintptr_t)gpu_buffer_mapping(pinned->memory);
        const uint64_t size = gpu_buffer_range(pinned->memory).bytes;
        if (pinned->gpu == gpu && offset < size && bytes <= size - offset) {
            span = (struct gpu_span){pinned->memory, offset};
        }
    }
    pthread_mutex_unlock(&pinned_lock);
    return span;
}

static void free_buffer(ggml_backend_buffer_t buffer) {
    pthread_mutex_lock(&pinned_lock);
    struct pinned **link = &pinned_list;
    while (gpu_buffer_mapping((*link)->memory) != buffer_context(buffer)) {
        link = &(*link)->next;
    }
    struct pinned *pinned = *link;
    *link = pinned->next;
    pthread_mutex_unlock(&pinned_lock);
    gpu_buffer_destroy(pinned->memory);
    free(pinned);
}

static ggml_backend_buffer_t alloc_pageable(size_t bytes) {
    return ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), bytes);
}

// Pinning only makes transfers faster, so where it fails the buffer is pageable.
static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t bytes) {
    struct gpu_device *gpu = device_of_type(type)->gpu;
    if (gpu_device_caps(gpu)->kind == GPU_INTEGRATED && bytes > MOST_SHARED_PINNED_BYTES) {
        return alloc_pageable(bytes);
    }
    struct error error = {0};
    struct pinned *pinned = malloc(sizeof *pinned);
    struct gpu_buffer *memory = pinned && gpu_device_open(gpu, &error)
                                    ? gpu_buffer_create(gpu, GPU_MEMORY_HOST, bytes, &error)
                                    : NULL;
    if (!memory) {
        free(pinned);
        log_line(LOG_DEBUG, "using pageable memory: %s", error.text);
        return alloc_pageable(bytes);
    }
    pthread_mutex_lock(&pinned_lock);
    *pinned = (struct pinned){gpu, memory, pinned_list};
    pinned_list = pinned;
    pthread_mutex_unlock(&pinned_lock);

    ggml_backend_buffer_t buffer = ggml_backend_cpu_buffer_from_ptr(gpu_buffer_mapping(memory), bytes);
    buffer_adopt(buffer, type, free_buffer);
    return buffer;
}

static const char *get_name(ggml_backend_buffer_type_t type) {
    return device_of_type(type)->host_buffer_name;
}

static size_t get_alignment(ggml_backend_buffer_type_t type) {
    (void)type;
    return ggml_backend_buft_get_alignment(ggml_backend_cpu_buffer_type());
}

// So that weights beyond one allocation are pinned in parts.
static size_t get_max_size(ggml_backend_buffer_type_t type) {
    return ggml_backend_buft_get_max_size(device_of_type(type)->buffer_type);
}

static bool is_host(ggml_backend_buffer_type_t type) {
    (void)type;
    return true;
}

const struct buffer_type_calls host_buffer_type = {get_name, alloc_buffer, get_alignment, get_max_size,
                                                   is_host};

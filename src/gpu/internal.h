// What the files of the GPU layer share. Nothing above this layer includes it.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "gpu/api.h"
#include "gpu/program.h"
#include "gpu/spirv.h"

struct gpu_instance {
    VkInstance handle;
    struct instance_api vk;
    struct settings settings;
    struct gpu_device *devices; // one for each physical device, then any further logical ones
    size_t device_count, logical_count;
    struct gpu_device *listed[SETTINGS_MAX_DEVICES]; // as SCORIA_DEVICES has them
};

// The optional parts of Vulkan that a device has.
struct device_options {
    bool memory_budget;
    bool pipeline_statistics;
    bool fixed_subgroup_size;
    bool portability_subset;
    bool host_import;
    struct float_controls float_controls;
};

struct gpu_device {
    struct gpu_instance *instance;
    VkPhysicalDevice physical;
    struct gpu_caps caps;
    struct device_options options;
    VkPhysicalDeviceMemoryProperties memory;
    uint32_t queue_family;
    double seconds_per_tick;
    uint64_t tick_mask; // 0 when the queue has no timestamps

    pthread_mutex_t open_lock;
    VkDevice handle; // null until opened
    struct device_api vk;
    struct queue *queue;
    struct pipeline_cache *pipelines;
    struct outbox *outbox; // NULL until it sends to another device
    struct table *tables;  // a list, under open_lock
    atomic_uint_fast64_t heap_bytes_used[VK_MAX_MEMORY_HEAPS];
    atomic_uint_fast64_t device_bytes_used; // by buffers of GPU_MEMORY_DEVICE
    atomic_uint_fast64_t buffers_released;
};

struct gpu_buffer {
    struct gpu_device *device;
    VkBuffer handle;
    VkDeviceMemory memory;
    uint32_t heap;
    uint64_t allocated_bytes;
    uint64_t counted_bytes; // in device_bytes_used
    uint64_t start;         // of `range` within the Vulkan buffer
    struct range range;
    void *mapping;
};

// Room to align a buffer's start, and for a word-sized load of its last bytes.
#define GPU_BUFFER_SLACK_BYTES (2 * (uint64_t)GPU_BUFFER_ALIGNMENT)

// The push constants of every shader start with the first workgroup of the piece being launched.
#define PUSH_HEADER_BYTES 16

// caps.c: fills in the caps, options, memory and queue fields.
void device_inspect(struct gpu_device *device);

// device.c
void device_close(struct gpu_device *device);

// buffer.c
// gpu_buffer_destroy without the wait.
void buffer_release(struct gpu_buffer *buffer);
// Drivers ask for a page, or on Windows for this.
#define IMPORT_ALIGNMENT (64 * KIB)
// The caller's memory as a buffer for transfers alone, or NULL if the driver cannot do that.
struct gpu_buffer *buffer_import(struct gpu_device *device, void *memory, uint64_t bytes);

// exchange.c: before any device of the instance is closed.
void outbox_close(struct gpu_device *sender);

// tables.c: once nothing is queued.
void tables_release(struct gpu_device *device);

// queue.c
struct queue *queue_create(struct gpu_device *device, struct error *error);
void queue_destroy(struct queue *queue);
bool queue_create_timeline(struct gpu_device *device, VkSemaphore *timeline, struct error *error);
#define MAX_SUBMITTED_COMMANDS 2
// One submission, after any gathered transfers.
gpu_timeline_value queue_submit(struct queue *queue, const VkCommandBuffer *commands, size_t command_count);

// transfers.c
// If the open batch waits for a copy from another device, has `record` add a brief program to it. So a
// tensor's arrival, its sum, a block of a layer and the next departure share one submission.
bool transfers_join_arrival(struct queue *queue, void (*record)(VkCommandBuffer commands, void *argument),
                            void *argument);
#define MAX_READBACKS 4
// A larger download takes longer than its round trip.
#define MAX_READBACK_BYTES (256 * KIB)
// The small downloads that have followed a program's run, as when the CPU computes a layer's experts. Later
// runs have their copies in the same submission, which saves a round trip for each. The zero value is empty.
struct readbacks {
    struct readback {
        struct gpu_span source;
        uint64_t bytes;
    } items[MAX_READBACKS];
    size_t count;
    VkCommandBuffer commands; // copy the first `recorded` items
    size_t recorded;
    // The device's count when the items were noted. Their spans are stale once it has released more.
    uint64_t buffers_released;
};
// Submits a program's last commands with the copies, and has the downloads that follow noted in `readbacks`.
// The copies are recorded in the program's pool.
gpu_timeline_value readbacks_submit(struct queue *queue, struct readbacks *readbacks, VkCommandPool pool,
                                    VkCommandBuffer commands);
// Whether the download has been served by such a copy. The queue's lock is held.
bool readbacks_take(struct queue *queue, void *data, struct gpu_span source, uint64_t bytes);
// Before they are freed.
void readbacks_end(struct queue *queue, const struct readbacks *readbacks);

// markers.c: proof that submissions ran.
#define MARKER_SLOTS 16 // and so the most submissions in flight
struct markers *markers_create(struct gpu_device *device, VkCommandPool pool, struct error *error);
void markers_destroy(struct markers *markers);
// To go last in this submission. The one MARKER_SLOTS before it must have been checked.
VkCommandBuffer markers_commands(const struct markers *markers, gpu_timeline_value timeline_value);
// Of every submission up to this one, which the driver says is done.
bool markers_check(struct markers *markers, gpu_timeline_value timeline_value, struct error *error);

// commands.c
bool commands_create_pool(struct gpu_device *device, VkCommandPool *pool, struct error *error);
bool commands_allocate(struct gpu_device *device, VkCommandPool pool, VkCommandBuffer *commands,
                       struct error *error);
bool commands_begin(struct gpu_device *device, VkCommandBuffer commands, VkCommandBufferUsageFlags usage,
                    struct error *error);
// Orders shaders after shaders.
void commands_shader_barrier(struct gpu_device *device, VkCommandBuffer commands);
// Orders transfers after what the host writes once they have been submitted.
void commands_host_barrier(struct gpu_device *device, VkCommandBuffer commands);
// Orders shaders, transfers and host reads after shaders and transfers.
void commands_full_barrier(struct gpu_device *device, VkCommandBuffer commands);

// statistics.c: 0 where the driver does not tell.
uint32_t statistics_count_registers(struct gpu_device *device, VkPipeline pipeline);

// pipeline.c
struct pipeline {
    VkPipeline handle;
    uint32_t registers;
    bool uses_matrices;
};
struct pipeline_cache *pipeline_cache_create(struct gpu_device *device, struct error *error);
void pipeline_cache_destroy(struct pipeline_cache *cache);
VkPipelineLayout pipeline_cache_layout(const struct pipeline_cache *cache);
// Gives each launch its pipeline, unless `pipelines` is NULL.
enum gpu_compilation pipeline_cache_get(struct pipeline_cache *cache, const struct gpu_launch *launches,
                                        size_t count, struct pipeline *pipelines, struct error *error);

static inline bool launch_is_indirect(const struct gpu_device *device, const struct gpu_launch *launch) {
    return PUSH_HEADER_BYTES + launch->argument_bytes > device->caps.limits.push_bytes;
}

// What queue.c, which submits and waits, shares with the files that fill the batches.
// Every transfer batch and every program ends in a full barrier, so each starts with all earlier work
// visible.
#pragma once

#include "base/copier.h"
#include "gpu/internal.h"
#include "gpu/read_ahead.h"

#define BATCH_COUNT 4
#define STAGING_BYTES (8 * MIB) // for each batch
#define MAX_UNORDERED 16        // transfers in flight between two barriers
#define MAX_BATCH_REGIONS 65536 // a driver may spend a dispatch on each

// Transfers that are submitted together.
struct batch {
    VkCommandBuffer commands;
    gpu_timeline_value timeline_value; // of its last submission
};

// The calls of gpu_download_ahead on one buffer since the last other work.
struct series {
    const struct gpu_buffer *buffer;
    gpu_timeline_value as_of;
    uint64_t buffers_released; // the device's count; the buffer may be gone once it has released more
    const uint8_t *staged;     // what has been fetched ahead
    struct read_ahead ahead;
};

struct queue {
    struct gpu_device *device;
    VkQueue handle;
    VkSemaphore timeline;
    VkCommandPool pool;
    struct gpu_buffer *staging; // BATCH_COUNT parts, and then the readbacks'
    struct gpu_buffer *index_report;
    struct markers *markers;
    atomic_uint_fast64_t completed;
    // A failure is latched without the queue's lock, whose holder may be waiting for the thread that has
    // found it.
    pthread_mutex_t failure_lock;
    struct error failure;
    atomic_bool failed;

    pthread_mutex_t lock; // recursive; guards the rest
    struct copier *copier;
    gpu_timeline_value submitted;
    struct batch batches[BATCH_COUNT];
    size_t batch;
    bool gathering;
    bool only_uploads; // in the open batch
    uint64_t staged_bytes;
    struct range unordered[2 * MAX_UNORDERED];
    size_t unordered_count;
    // What the open batch waits for: parcels from other devices.
    VkSemaphore awaited[SETTINGS_MAX_DEVICES];
    uint64_t awaited_values[SETTINGS_MAX_DEVICES];
    uint32_t awaited_count;
    uint32_t joined_programs;
    struct series series;
    struct readbacks *readbacks;     // of the program that ran last, or NULL
    gpu_timeline_value read_back_by; // its last submission
};

// Latches and logs the first failure. Returns false.
bool queue_fail(struct queue *queue, const struct error *cause);
// The submission may be that of the open batch.
void queue_flush_and_wait(struct queue *queue, gpu_timeline_value timeline_value);

static inline uint8_t *span_mapping(struct gpu_span span) {
    return (uint8_t *)span.buffer->mapping + span.offset;
}

// transfers.c
// gpu_copy from host memory, once a timeline semaphore has reached `value`. Returns the copy's submission.
gpu_timeline_value transfers_copy_after(struct gpu_span target, struct gpu_span source, uint64_t bytes,
                                        VkSemaphore semaphore, uint64_t value);

// Copies between ranges of the device's memory and packed staging memory, in as few commands as can be. The
// queue's lock is held throughout.
struct regions {
    struct queue *queue;
    bool is_upload;
    struct gpu_span next; // in the staging memory
    uint8_t *staged;      // the first range's bytes
    struct gpu_buffer *buffer;
    VkBufferCopy list[256];
    uint32_t count;
};

// The ranges will have `bytes` in all, at most STAGING_BYTES. False if the queue has failed.
bool regions_begin(struct regions *regions, struct queue *queue, uint64_t bytes, bool is_upload);
// The ranges of an upload do not overlap.
void regions_add(struct regions *regions, struct gpu_span span, uint64_t bytes);
void regions_record(struct regions *regions);

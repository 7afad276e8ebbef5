// What queue.c, which submits and waits, shares with transfers.c, which fills the batches.
// Every transfer batch and every program ends in a full barrier, so each starts with all earlier work
// visible.
#pragma once

#include "base/copier.h"
#include "gpu/internal.h"

#define BATCH_COUNT 4
#define STAGING_BYTES (8 * MIB) // for each batch
#define MAX_UNORDERED 16        // transfers in flight between two barriers

// Transfers that are submitted together.
struct batch {
    VkCommandBuffer commands;
    gpu_timeline_value timeline_value; // of its last submission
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
    atomic_bool failed;

    pthread_mutex_t lock; // recursive; guards the rest
    struct error failure;
    struct copier *copier;
    gpu_timeline_value submitted;
    struct batch batches[BATCH_COUNT];
    size_t batch;
    bool gathering;
    bool only_uploads; // in the open batch
    uint64_t staged_bytes;
    struct range unordered[2 * MAX_UNORDERED];
    size_t unordered_count;
    struct readbacks *readbacks;     // of the program that ran last, or NULL
    gpu_timeline_value read_back_by; // its last submission
};

// Latches and logs the first failure. Returns false.
bool queue_fail(struct queue *queue, const struct error *cause);

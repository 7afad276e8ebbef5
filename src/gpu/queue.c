// Every transfer batch and every program ends in a full barrier, so each starts with all earlier work
// visible.
#include <string.h>

#include "base/log.h"
#include "base/os.h"
#include "base/parallel.h"
#include "gpu/internal.h"

#define BATCH_COUNT 4
#define STAGING_BYTES (8 * MIB) // for each batch
#define MAX_UNORDERED 16        // transfers in flight between two barriers
// Up to this, an upload travels in the commands, and the device need not fetch it across the bus.
#define MAX_INLINE_BYTES (16 * KIB)
// A sleeping thread wakes tens of microseconds late, which a decoded token would feel.
#define POLL_SECONDS 0.02

// Transfers that are submitted together.
struct batch {
    VkCommandBuffer commands;
    gpu_ticket ticket; // of its last submission
};

struct queue {
    struct gpu_device *device;
    VkQueue handle;
    VkSemaphore timeline;
    VkCommandPool pool;
    struct gpu_buffer *staging; // BATCH_COUNT parts
    struct stamps *stamps;
    atomic_uint_fast64_t completed;
    atomic_bool failed;

    pthread_mutex_t lock; // recursive; guards the rest
    struct error failure;
    gpu_ticket submitted;
    struct batch batches[BATCH_COUNT];
    size_t batch;
    bool gathering;
    bool only_uploads; // in the open batch
    uint64_t staged_bytes;
    struct range unordered[2 * MAX_UNORDERED];
    size_t unordered_count;
};

static bool fail(struct queue *queue, const struct error *cause) {
    pthread_mutex_lock(&queue->lock);
    if (!queue->failed) {
        queue->failure = *cause;
        queue->failed = true;
        log_line(LOG_ERROR, "%s: %s", queue->device->traits.name, cause->text);
    }
    pthread_mutex_unlock(&queue->lock);
    return false;
}

static bool check(struct queue *queue, VkResult result, const char *action) {
    struct error cause;
    cause.text[0] = '\0';
    return api_succeeded(result, action, &cause) || fail(queue, &cause);
}

static bool create_objects(struct queue *queue, struct error *error) {
    struct gpu_device *device = queue->device;
    device->vk.GetDeviceQueue(device->handle, device->queue_family, 0, &queue->handle);
    const VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                            .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    const VkSemaphoreCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &type};
    bool ok = api_succeeded(device->vk.CreateSemaphore(device->handle, &info, NULL, &queue->timeline),
                            "creating a semaphore", error) &&
              commands_create_pool(device, &queue->pool, error);
    for (size_t i = 0; ok && i < BATCH_COUNT; i++) {
        ok = commands_allocate(device, queue->pool, &queue->batches[i].commands, error);
    }
    queue->stamps = ok ? stamps_create(device, queue->pool, error) : NULL;
    queue->staging =
        queue->stamps ? gpu_buffer_create(device, GPU_MEMORY_HOST, BATCH_COUNT * STAGING_BYTES, error) : NULL;
    return queue->staging != NULL;
}

struct queue *queue_create(struct gpu_device *device, struct error *error) {
    struct queue *queue = calloc(1, sizeof *queue);
    if (!queue) {
        error_set(error, "out of host memory");
        return NULL;
    }
    queue->device = device;
    pthread_mutexattr_t recursive;
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&queue->lock, &recursive);
    pthread_mutexattr_destroy(&recursive);
    if (!create_objects(queue, error)) {
        queue_destroy(queue);
        return NULL;
    }
    return queue;
}

void queue_destroy(struct queue *queue) {
    if (!queue) {
        return;
    }
    struct gpu_device *device = queue->device;
    device->vk.DestroyCommandPool(device->handle, queue->pool, NULL);
    device->vk.DestroySemaphore(device->handle, queue->timeline, NULL);
    buffer_release(queue->staging);
    stamps_destroy(queue->stamps);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

gpu_ticket queue_submit(struct queue *queue, VkCommandBuffer commands) {
    const struct device_api *vk = &queue->device->vk;
    VkCommandBuffer list[3];
    uint32_t count = 0;
    pthread_mutex_lock(&queue->lock);
    const gpu_ticket next = queue->submitted + 1;
    if (queue->gathering) {
        struct batch *batch = &queue->batches[queue->batch];
        commands_full_barrier(queue->device, batch->commands);
        check(queue, vk->EndCommandBuffer(batch->commands), "recording transfers");
        list[count++] = batch->commands;
        batch->ticket = next;
        queue->gathering = false;
    }
    if (commands) {
        list[count++] = commands;
    }
    if (count) {
        gpu_wait(queue->device, next - min_u64(next, STAMP_SLOTS));
        list[count++] = stamps_commands(queue->stamps, next);
    }
    const VkTimelineSemaphoreSubmitInfo timeline = {.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                                    .signalSemaphoreValueCount = 1,
                                                    .pSignalSemaphoreValues = &next};
    const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                               .pNext = &timeline,
                               .commandBufferCount = count,
                               .pCommandBuffers = list,
                               .signalSemaphoreCount = 1,
                               .pSignalSemaphores = &queue->timeline};
    if (count && !queue->failed &&
        check(queue, vk->QueueSubmit(queue->handle, 1, &info, VK_NULL_HANDLE), "submitting work")) {
        queue->submitted = next;
    }
    const gpu_ticket ticket = queue->submitted;
    pthread_mutex_unlock(&queue->lock);
    return ticket;
}

gpu_ticket gpu_flush(struct gpu_device *device) {
    return queue_submit(device->queue, VK_NULL_HANDLE);
}

static bool poll_until(struct queue *queue, gpu_ticket ticket) {
    struct gpu_device *device = queue->device;
    const double deadline = os_seconds() + POLL_SECONDS;
    uint64_t reached = 0;
    while (reached < ticket && os_seconds() < deadline &&
           check(queue, device->vk.GetSemaphoreCounterValue(device->handle, queue->timeline, &reached),
                 "waiting for the device")) {
    }
    return reached >= ticket;
}

// It waits after a failure too, since earlier work may still be using what the caller is about to free.
bool gpu_wait(struct gpu_device *device, gpu_ticket ticket) {
    struct queue *queue = device->queue;
    if (ticket <= queue->completed) {
        return !queue->failed;
    }
    const VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                      .semaphoreCount = 1,
                                      .pSemaphores = &queue->timeline,
                                      .pValues = &ticket};
    // Polling would take a core from a software device.
    if (device->traits.kind == GPU_SOFTWARE || !poll_until(queue, ticket)) {
        check(queue, device->vk.WaitSemaphores(device->handle, &info, UINT64_MAX), "waiting for the device");
    }
    struct error cause;
    cause.text[0] = '\0';
    if (!queue->failed && !stamps_check(queue->stamps, ticket, &cause)) {
        fail(queue, &cause);
    }
    queue->completed = ticket; // a race can only lower it, which costs a needless wait
    return !queue->failed;
}

bool gpu_finish(struct gpu_device *device) {
    return gpu_wait(device, gpu_flush(device));
}

bool gpu_settle(struct gpu_device *device) {
    struct queue *queue = device->queue;
    pthread_mutex_lock(&queue->lock);
    const gpu_ticket ticket = queue->only_uploads ? queue->submitted : gpu_flush(device);
    pthread_mutex_unlock(&queue->lock);
    return gpu_wait(device, ticket);
}

bool gpu_check(struct gpu_device *device, struct error *error) {
    return !device->queue->failed || error_set(error, "%s", device->queue->failure.text);
}

// Opens a batch that has this much staging memory left. The lock is held from here on.
static bool gather(struct queue *queue, uint64_t staging_bytes) {
    if (queue->gathering && queue->staged_bytes + staging_bytes > STAGING_BYTES) {
        queue_submit(queue, VK_NULL_HANDLE);
    }
    if (queue->gathering || queue->failed) {
        return !queue->failed;
    }
    queue->batch = (queue->batch + 1) % BATCH_COUNT;
    const struct batch *batch = &queue->batches[queue->batch];
    struct error cause = {0};
    queue->staged_bytes = 0;
    queue->only_uploads = true;
    queue->unordered_count = 0;
    queue->gathering = gpu_wait(queue->device, batch->ticket) &&
                       (commands_begin(queue->device, batch->commands,
                                       VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, &cause) ||
                        fail(queue, &cause));
    return queue->gathering;
}

static struct gpu_span take_staging(struct queue *queue, uint64_t bytes) {
    const struct gpu_span span = {queue->staging, queue->batch * STAGING_BYTES + queue->staged_bytes};
    queue->staged_bytes += round_up(bytes, 64);
    return span;
}

static uint8_t *span_mapping(struct gpu_span span) {
    return (uint8_t *)span.buffer->mapping + span.offset;
}

static struct range span_range(struct gpu_span span, uint64_t bytes) {
    return (struct range){span.buffer->range.address + span.offset, bytes};
}

// Returns the open batch's commands, with a barrier added if a transfer of these ranges needs one.
static VkCommandBuffer order_transfer(struct queue *queue, struct range target, struct range source) {
    VkCommandBuffer commands = queue->batches[queue->batch].commands;
    bool needs_barrier = queue->unordered_count == COUNT_OF(queue->unordered);
    for (size_t i = 0; i < queue->unordered_count; i++) {
        needs_barrier |=
            ranges_overlap(queue->unordered[i], target) || ranges_overlap(queue->unordered[i], source);
    }
    if (needs_barrier) {
        commands_full_barrier(queue->device, commands);
        queue->unordered_count = 0;
    }
    queue->unordered[queue->unordered_count++] = target;
    queue->unordered[queue->unordered_count++] = source;
    return commands;
}

void gpu_copy(struct gpu_span target, struct gpu_span source, uint64_t bytes) {
    struct queue *queue = target.buffer->device->queue;
    pthread_mutex_lock(&queue->lock);
    if (bytes && gather(queue, 0)) {
        const VkBufferCopy region = {.srcOffset = source.buffer->start + source.offset,
                                     .dstOffset = target.buffer->start + target.offset,
                                     .size = bytes};
        VkCommandBuffer commands =
            order_transfer(queue, span_range(target, bytes), span_range(source, bytes));
        queue->only_uploads &= source.buffer == queue->staging;
        queue->device->vk.CmdCopyBuffer(commands, source.buffer->handle, target.buffer->handle, 1, &region);
    }
    pthread_mutex_unlock(&queue->lock);
}

static void upload_inline(struct queue *queue, struct gpu_span target, const void *data, uint64_t bytes) {
    if (gather(queue, bytes)) {
        take_staging(queue, bytes); // unused, but it bounds the batch
        VkCommandBuffer commands = order_transfer(queue, span_range(target, bytes), (struct range){0});
        queue->device->vk.CmdUpdateBuffer(commands, target.buffer->handle,
                                          target.buffer->start + target.offset, bytes, data);
    }
}

static void upload_staged(struct queue *queue, struct gpu_span target, const void *data, uint64_t bytes) {
    for (uint64_t done = 0; done < bytes; done += STAGING_BYTES) {
        const uint64_t piece = min_u64(bytes - done, STAGING_BYTES);
        if (!gather(queue, piece)) {
            break;
        }
        const struct gpu_span staging = take_staging(queue, piece);
        parallel_copy(span_mapping(staging), (const uint8_t *)data + done, piece);
        gpu_copy((struct gpu_span){target.buffer, target.offset + done}, staging, piece);
    }
}

void gpu_upload(struct gpu_span target, const void *data, uint64_t bytes) {
    struct queue *queue = target.buffer->device->queue;
    const bool fits_inline =
        bytes > 0 && bytes <= MAX_INLINE_BYTES && (bytes | (target.buffer->start + target.offset)) % 4 == 0;
    pthread_mutex_lock(&queue->lock);
    (fits_inline ? upload_inline : upload_staged)(queue, target, data, bytes);
    pthread_mutex_unlock(&queue->lock);
}

bool gpu_download(void *data, struct gpu_span source, uint64_t bytes) {
    struct queue *queue = source.buffer->device->queue;
    pthread_mutex_lock(&queue->lock);
    for (uint64_t done = 0; done < bytes; done += STAGING_BYTES) {
        const uint64_t piece = min_u64(bytes - done, STAGING_BYTES);
        if (!gather(queue, piece)) {
            break;
        }
        const struct gpu_span staging = take_staging(queue, piece);
        gpu_copy(staging, (struct gpu_span){source.buffer, source.offset + done}, piece);
        gpu_finish(queue->device);
        memcpy((uint8_t *)data + done, span_mapping(staging), piece);
    }
    pthread_mutex_unlock(&queue->lock);
    if (queue->failed) {
        memset(data, 0xff, bytes);
    }
    return !queue->failed;
}

// Vulkan fills whole words; the bytes before and after them are uploaded.
void gpu_fill(struct gpu_span target, uint8_t value, uint64_t bytes) {
    struct queue *queue = target.buffer->device->queue;
    const uint32_t word = value * 0x01010101U;
    const uint64_t head = min_u64(bytes, round_up(target.offset, 4) - target.offset);
    const uint64_t tail = (bytes - head) % 4;
    const struct gpu_span words = {target.buffer, target.offset + head};
    const uint64_t word_bytes = bytes - head - tail;
    gpu_upload(target, &word, head);
    gpu_upload((struct gpu_span){target.buffer, words.offset + word_bytes}, &word, tail);

    pthread_mutex_lock(&queue->lock);
    if (word_bytes && gather(queue, 0)) {
        VkCommandBuffer commands = order_transfer(queue, span_range(words, word_bytes), (struct range){0});
        queue->only_uploads = false;
        queue->device->vk.CmdFillBuffer(commands, words.buffer->handle, words.buffer->start + words.offset,
                                        word_bytes, word);
    }
    pthread_mutex_unlock(&queue->lock);
}

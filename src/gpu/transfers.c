// Uploads, copies and fills, gathered into batches that travel with the next submission.
#include <string.h>

#include "gpu/queue_state.h"

// Up to this, an upload travels in the commands, and the device need not fetch it across the bus.
#define MAX_INLINE_BYTES (16 * KIB)
#define MAX_JOINED_PROGRAMS 4

// Opens a batch that has this much staging memory left. The lock is held from here on.
static bool gather(struct queue *queue, uint64_t staging_bytes) {
    if (queue->gathering && queue->staged_bytes + staging_bytes > STAGING_BYTES) {
        queue_submit(queue, NULL, 0);
    }
    if (queue->gathering || queue->failed) {
        return !queue->failed;
    }
    queue->batch = (queue->batch + 1) % BATCH_COUNT;
    const struct batch *batch = &queue->batches[queue->batch];
    struct error cause = {0};
    queue->staged_bytes = 0;
    queue->only_uploads = true;
    queue->unordered_count = queue->joined_programs = 0;
    queue->gathering = gpu_wait(queue->device, batch->timeline_value) &&
                       (commands_begin(queue->device, batch->commands,
                                       VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, &cause) ||
                        queue_fail(queue, &cause));
    return queue->gathering;
}

static struct gpu_span take_staging(struct queue *queue, uint64_t bytes) {
    const struct gpu_span span = {queue->staging, queue->batch * STAGING_BYTES + queue->staged_bytes};
    queue->staged_bytes += round_up(bytes, 64);
    return span;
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

static void record_copy(VkCommandBuffer commands, struct gpu_span target, struct gpu_span source,
                        uint64_t bytes) {
    const VkBufferCopy region = {.srcOffset = source.buffer->start + source.offset,
                                 .dstOffset = target.buffer->start + target.offset,
                                 .size = bytes};
    target.buffer->device->vk.CmdCopyBuffer(commands, source.buffer->handle, target.buffer->handle, 1,
                                            &region);
}

void gpu_copy(struct gpu_span target, struct gpu_span source, uint64_t bytes) {
    struct queue *queue = target.buffer->device->queue;
    pthread_mutex_lock(&queue->lock);
    if (bytes && gather(queue, 0)) {
        VkCommandBuffer commands =
            order_transfer(queue, span_range(target, bytes), span_range(source, bytes));
        queue->only_uploads &= source.buffer == queue->staging;
        record_copy(commands, target, source, bytes);
    }
    pthread_mutex_unlock(&queue->lock);
}

gpu_timeline_value transfers_copy_after(struct gpu_span target, struct gpu_span source, uint64_t bytes,
                                        VkSemaphore semaphore, uint64_t value) {
    struct queue *queue = target.buffer->device->queue;
    pthread_mutex_lock(&queue->lock);
    if (gather(queue, 0)) {
        uint32_t index = 0;
        while (index < queue->awaited_count && queue->awaited[index] != semaphore) {
            index++;
        }
        queue->awaited_count += index == queue->awaited_count;
        queue->awaited[index] = semaphore;
        queue->awaited_values[index] = value;
        queue->only_uploads = false;
        commands_host_barrier(queue->device, queue->batches[queue->batch].commands);
        gpu_copy(target, source, bytes);
    }
    const gpu_timeline_value submission = queue->submitted + 1;
    pthread_mutex_unlock(&queue->lock);
    return submission;
}

bool transfers_join_arrival(struct queue *queue, void (*record)(VkCommandBuffer commands, void *argument),
                            void *argument) {
    pthread_mutex_lock(&queue->lock);
    const bool joins = queue->awaited_count > 0 && queue->joined_programs < MAX_JOINED_PROGRAMS;
    if (joins) {
        VkCommandBuffer commands = queue->batches[queue->batch].commands;
        if (queue->unordered_count) {
            commands_full_barrier(queue->device, commands);
        }
        record(commands, argument);
        queue->unordered_count = 0;
        queue->joined_programs++;
    }
    pthread_mutex_unlock(&queue->lock);
    return joins;
}

bool regions_begin(struct regions *regions, struct queue *queue, uint64_t bytes, bool is_upload) {
    if (!gather(queue, bytes)) {
        return false;
    }
    regions->queue = queue;
    regions->is_upload = is_upload;
    regions->next = take_staging(queue, bytes);
    regions->staged = span_mapping(regions->next);
    regions->count = 0;
    order_transfer(queue, (struct range){0, UINT64_MAX}, (struct range){0});
    queue->only_uploads &= is_upload;
    return true;
}

void regions_record(struct regions *regions) {
    const struct queue *queue = regions->queue;
    if (regions->count) {
        VkBuffer buffers[2] = {regions->buffer->handle, queue->staging->handle};
        queue->device->vk.CmdCopyBuffer(queue->batches[queue->batch].commands, buffers[regions->is_upload],
                                        buffers[!regions->is_upload], regions->count, regions->list);
    }
    regions->count = 0;
}

void regions_add(struct regions *regions, struct gpu_span span, uint64_t bytes) {
    if (regions->count == COUNT_OF(regions->list) || (regions->count && regions->buffer != span.buffer)) {
        regions_record(regions);
    }
    const uint64_t offsets[2] = {span.buffer->start + span.offset,
                                 regions->next.buffer->start + regions->next.offset};
    const VkBufferCopy region = {offsets[regions->is_upload], offsets[!regions->is_upload], bytes};
    VkBufferCopy *last = &regions->list[regions->count ? regions->count - 1 : 0];
    if (regions->count && last->srcOffset + last->size == region.srcOffset &&
        last->dstOffset + last->size == region.dstOffset) {
        last->size += bytes;
    } else {
        regions->list[regions->count++] = region;
    }
    regions->buffer = span.buffer;
    regions->next.offset += bytes;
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
        copier_copy(queue->copier, span_mapping(staging), (const uint8_t *)data + done, piece);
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

// Rows that are long, or that overlap, go one by one.
void gpu_upload_rows(const struct gpu_rows *rows) {
    struct queue *queue = rows->span.buffer->device->queue;
    const bool is_batched = rows->bytes > 0 && rows->bytes <= min_u64(STAGING_BYTES, rows->stride);
    const uint64_t at_once = is_batched ? min_u64(STAGING_BYTES / rows->bytes, MAX_BATCH_REGIONS) : 1;
    pthread_mutex_lock(&queue->lock);
    for (uint64_t first = 0; first < rows->count; first += at_once) {
        const uint64_t count = min_u64(at_once, rows->count - first);
        const uint8_t *data = (const uint8_t *)rows->data + first * rows->data_stride;
        struct gpu_span target = {rows->span.buffer, rows->span.offset + first * rows->stride};
        struct regions regions;
        if (count == 1) {
            gpu_upload(target, data, rows->bytes);
        } else if (regions_begin(&regions, queue, count * rows->bytes, true)) {
            for (uint64_t row = 0; row < count; row++, target.offset += rows->stride) {
                memcpy(regions.staged + row * rows->bytes, data + row * rows->data_stride, rows->bytes);
                regions_add(&regions, target, rows->bytes);
            }
            regions_record(&regions);
        }
    }
    pthread_mutex_unlock(&queue->lock);
}

static void drop_stale_readbacks(const struct queue *queue, struct readbacks *readbacks) {
    const uint64_t released = queue->device->buffers_released;
    if (readbacks->buffers_released != released) {
        *readbacks = (struct readbacks){.commands = readbacks->commands, .buffers_released = released};
    }
}

// All programs share these places, since only the last one's copies serve.
static struct gpu_span readback_staging(const struct queue *queue, size_t index) {
    return (struct gpu_span){queue->staging, BATCH_COUNT * STAGING_BYTES + index * MAX_READBACK_BYTES};
}

static bool record_readbacks(struct queue *queue, struct readbacks *readbacks, VkCommandPool pool,
                             struct error *error) {
    struct gpu_device *device = queue->device;
    if (readbacks->commands) {
        gpu_wait(device, queue->submitted); // they may still be running
    }
    if (!(readbacks->commands || commands_allocate(device, pool, &readbacks->commands, error)) ||
        !commands_begin(device, readbacks->commands, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT, error)) {
        return false;
    }
    for (size_t i = 0; i < readbacks->count; i++) {
        record_copy(readbacks->commands, readback_staging(queue, i), readbacks->items[i].source,
                    readbacks->items[i].bytes);
    }
    commands_full_barrier(device, readbacks->commands);
    readbacks->recorded = readbacks->count;
    return api_succeeded(device->vk.EndCommandBuffer(readbacks->commands), "recording transfers", error);
}

gpu_timeline_value readbacks_submit(struct queue *queue, struct readbacks *readbacks, VkCommandPool pool,
                                    VkCommandBuffer commands) {
    pthread_mutex_lock(&queue->lock);
    drop_stale_readbacks(queue, readbacks);
    struct error cause;
    cause.text[0] = '\0';
    if (readbacks->recorded < readbacks->count && !record_readbacks(queue, readbacks, pool, &cause)) {
        queue_fail(queue, &cause);
    }
    const gpu_timeline_value submitted =
        queue_submit(queue, (VkCommandBuffer[]){commands, readbacks->commands}, readbacks->recorded ? 2 : 1);
    queue->readbacks = readbacks;
    queue->read_back_by = submitted;
    pthread_mutex_unlock(&queue->lock);
    return submitted;
}

void readbacks_end(struct queue *queue, const struct readbacks *readbacks) {
    pthread_mutex_lock(&queue->lock);
    queue->readbacks = queue->readbacks == readbacks ? NULL : queue->readbacks;
    pthread_mutex_unlock(&queue->lock);
}

// A copy serves only while nothing has been queued after it. A download that is new is noted for the next
// run.
bool readbacks_take(struct queue *queue, void *data, struct gpu_span source, uint64_t bytes) {
    struct readbacks *readbacks = queue->readbacks;
    if (!readbacks || bytes == 0 || bytes > MAX_READBACK_BYTES) {
        return false;
    }
    drop_stale_readbacks(queue, readbacks);
    for (size_t i = 0; i < readbacks->count; i++) {
        const struct readback *item = &readbacks->items[i];
        if (item->source.buffer == source.buffer && item->source.offset == source.offset &&
            item->bytes == bytes) {
            const bool is_current = i < readbacks->recorded && queue->read_back_by == queue->submitted &&
                                    !queue->gathering && gpu_wait(queue->device, queue->read_back_by);
            if (is_current) {
                memcpy(data, span_mapping(readback_staging(queue, i)), bytes);
            }
            return is_current;
        }
    }
    if (readbacks->count < COUNT_OF(readbacks->items)) {
        readbacks->items[readbacks->count++] = (struct readback){source, bytes};
    }
    return false;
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

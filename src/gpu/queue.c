// Submitting to a device's queue, and waiting for it.
#include "base/log.h"
#include "base/os.h"
#include "gpu/queue_state.h"

#define INDEX_REPORT_BYTES 16

// A sleeping thread wakes late, and to cold caches, which a token or a short prompt would feel. So a wait
// polls first. But a spinning core takes power from an integrated GPU, and is one that a software device
// could use.
static const double poll_seconds[] = {[GPU_DISCRETE] = 0.1, [GPU_INTEGRATED] = 0.0002, [GPU_SOFTWARE] = 0};

// Returns whether this failure is the first.
static bool latch(struct queue *queue, const struct error *cause) {
    pthread_mutex_lock(&queue->failure_lock);
    const bool is_first = !queue->failed;
    if (is_first) {
        queue->failure = *cause;
        queue->failed = true;
    }
    pthread_mutex_unlock(&queue->failure_lock);
    return is_first;
}

bool queue_fail(struct queue *queue, const struct error *cause) {
    if (latch(queue, cause)) {
        log_line(LOG_ERROR, "%s: %s", queue->device->caps.name, cause->text);
    }
    return false;
}

void gpu_fail(struct gpu_device *device, const struct error *cause) {
    latch(device->queue, cause);
}

static bool check(struct queue *queue, VkResult result, const char *action) {
    struct error cause;
    cause.text[0] = '\0';
    return api_succeeded(result, action, &cause) || queue_fail(queue, &cause);
}

bool queue_create_timeline(struct gpu_device *device, VkSemaphore *timeline, struct error *error) {
    const VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                            .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    const VkSemaphoreCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &type};
    return api_succeeded(device->vk.CreateSemaphore(device->handle, &info, NULL, timeline),
                         "creating a semaphore", error);
}

static bool create_objects(struct queue *queue, struct error *error) {
    struct gpu_device *device = queue->device;
    device->vk.GetDeviceQueue(device->handle, device->queue_family, 0, &queue->handle);
    bool ok = queue_create_timeline(device, &queue->timeline, error) &&
              commands_create_pool(device, &queue->pool, error);
    for (size_t i = 0; ok && i < BATCH_COUNT; i++) {
        ok = commands_allocate(device, queue->pool, &queue->batches[i].commands, error);
    }
    queue->markers = ok ? markers_create(device, queue->pool, error) : NULL;
    queue->staging =
        queue->markers
            ? gpu_buffer_create(device, GPU_MEMORY_HOST,
                                BATCH_COUNT * STAGING_BYTES + MAX_READBACKS * MAX_READBACK_BYTES, error)
            : NULL;
    queue->index_report =
        queue->staging ? gpu_buffer_create(device, GPU_MEMORY_HOST, INDEX_REPORT_BYTES, error) : NULL;
    if (queue->index_report) {
        memset(queue->index_report->mapping, 0, INDEX_REPORT_BYTES);
    }
    return queue->index_report != NULL;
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
    pthread_mutex_init(&queue->failure_lock, NULL);
    queue->copier = copier_create();
    if (!(queue->copier ? create_objects(queue, error) : error_set(error, "out of host memory"))) {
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
    buffer_release(queue->index_report);
    markers_destroy(queue->markers);
    copier_destroy(queue->copier);
    pthread_mutex_destroy(&queue->lock);
    pthread_mutex_destroy(&queue->failure_lock);
    free(queue);
}

gpu_timeline_value queue_submit(struct queue *queue, const VkCommandBuffer *commands, size_t command_count) {
    const struct device_api *vk = &queue->device->vk;
    VkCommandBuffer list[MAX_SUBMITTED_COMMANDS + 2];
    uint32_t count = 0;
    pthread_mutex_lock(&queue->lock);
    const gpu_timeline_value next = queue->submitted + 1;
    if (queue->gathering) {
        struct batch *batch = &queue->batches[queue->batch];
        commands_full_barrier(queue->device, batch->commands);
        check(queue, vk->EndCommandBuffer(batch->commands), "recording transfers");
        list[count++] = batch->commands;
        batch->timeline_value = next;
        queue->gathering = false;
    }
    for (size_t i = 0; i < command_count; i++) {
        list[count++] = commands[i];
    }
    if (count) {
        gpu_wait(queue->device, next - min_u64(next, MARKER_SLOTS));
        list[count++] = markers_commands(queue->markers, next);
    }
    VkPipelineStageFlags stages[SETTINGS_MAX_DEVICES];
    for (uint32_t i = 0; i < queue->awaited_count; i++) {
        stages[i] = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    }
    const VkTimelineSemaphoreSubmitInfo timeline = {.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                                    .waitSemaphoreValueCount = queue->awaited_count,
                                                    .pWaitSemaphoreValues = queue->awaited_values,
                                                    .signalSemaphoreValueCount = 1,
                                                    .pSignalSemaphoreValues = &next};
    const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                               .pNext = &timeline,
                               .waitSemaphoreCount = queue->awaited_count,
                               .pWaitSemaphores = queue->awaited,
                               .pWaitDstStageMask = stages,
                               .commandBufferCount = count,
                               .pCommandBuffers = list,
                               .signalSemaphoreCount = 1,
                               .pSignalSemaphores = &queue->timeline};
    if (count && !queue->failed &&
        check(queue, vk->QueueSubmit(queue->handle, 1, &info, VK_NULL_HANDLE), "submitting work")) {
        queue->submitted = next;
    }
    queue->awaited_count = 0;
    const gpu_timeline_value timeline_value = queue->submitted;
    pthread_mutex_unlock(&queue->lock);
    return timeline_value;
}

gpu_timeline_value gpu_flush(struct gpu_device *device) {
    return queue_submit(device->queue, NULL, 0);
}

static bool poll_until(struct queue *queue, gpu_timeline_value timeline_value) {
    struct gpu_device *device = queue->device;
    const double deadline = os_seconds() + poll_seconds[device->caps.kind];
    uint64_t reached = 0;
    while (reached < timeline_value && os_seconds() < deadline &&
           check(queue, device->vk.GetSemaphoreCounterValue(device->handle, queue->timeline, &reached),
                 "waiting for the device")) {
    }
    return reached >= timeline_value;
}

uint64_t gpu_index_report_address(const struct gpu_device *device) {
    return device->queue->index_report->range.address;
}

static bool check_indices(const struct queue *queue, struct error *error) {
    const volatile int32_t *report = queue->index_report->mapping;
    return !report[0] || error_set(error, "index %d is out of range: the tensor has %d rows or experts",
                                   (int)report[1], (int)report[2]);
}

// It waits after a failure too, since earlier work may still be using what the caller is about to free.
bool gpu_wait(struct gpu_device *device, gpu_timeline_value timeline_value) {
    struct queue *queue = device->queue;
    if (timeline_value <= queue->completed) {
        return !queue->failed;
    }
    const VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                      .semaphoreCount = 1,
                                      .pSemaphores = &queue->timeline,
                                      .pValues = &timeline_value};
    if (!poll_until(queue, timeline_value)) {
        check(queue, device->vk.WaitSemaphores(device->handle, &info, UINT64_MAX), "waiting for the device");
    }
    struct error cause;
    cause.text[0] = '\0';
    if (!queue->failed &&
        !(markers_check(queue->markers, timeline_value, &cause) && check_indices(queue, &cause))) {
        queue_fail(queue, &cause);
    }
    queue->completed = timeline_value; // a race can only lower it, which costs a needless wait
    return !queue->failed;
}

bool gpu_finish(struct gpu_device *device) {
    return gpu_wait(device, gpu_flush(device));
}

void queue_flush_and_wait(struct queue *queue, gpu_timeline_value timeline_value) {
    pthread_mutex_lock(&queue->lock);
    timeline_value = timeline_value > queue->submitted ? gpu_flush(queue->device) : timeline_value;
    pthread_mutex_unlock(&queue->lock);
    gpu_wait(queue->device, timeline_value);
}

bool gpu_settle(struct gpu_device *device) {
    struct queue *queue = device->queue;
    pthread_mutex_lock(&queue->lock);
    const gpu_timeline_value timeline_value = queue->only_uploads ? queue->submitted : gpu_flush(device);
    pthread_mutex_unlock(&queue->lock);
    return gpu_wait(device, timeline_value);
}

bool gpu_check(struct gpu_device *device, struct error *error) {
    return !device->queue->failed || error_set(error, "%s", device->queue->failure.text);
}

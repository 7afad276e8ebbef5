// A driver may cancel a submission and still signal its end. So each one ends by setting an event, which the
// host checks and clears.
#include <inttypes.h>

#include "gpu/internal.h"

struct markers {
    struct gpu_device *device;
    VkEvent events[MARKER_SLOTS];
    VkCommandBuffer commands[MARKER_SLOTS];
    pthread_mutex_t lock; // guards the rest
    gpu_timeline_value checked;
    struct error failure;
};

static bool create_slot(struct markers *markers, VkCommandPool pool, size_t slot, struct error *error) {
    struct gpu_device *device = markers->device;
    const VkEventCreateInfo info = {.sType = VK_STRUCTURE_TYPE_EVENT_CREATE_INFO};
    VkEvent event = VK_NULL_HANDLE;
    if (!api_succeeded(device->vk.CreateEvent(device->handle, &info, NULL, &event), "creating a marker",
                       error)) {
        return false;
    }
    markers->events[slot] = event;
    VkCommandBuffer *commands = &markers->commands[slot];
    if (!commands_allocate(device, pool, commands, error) || !commands_begin(device, *commands, 0, error)) {
        return false;
    }
    device->vk.CmdSetEvent(*commands, event, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
    return api_succeeded(device->vk.EndCommandBuffer(*commands), "recording a marker", error);
}

struct markers *markers_create(struct gpu_device *device, VkCommandPool pool, struct error *error) {
    struct markers *markers = calloc(1, sizeof *markers);
    if (!markers) {
        error_set(error, "out of host memory");
        return NULL;
    }
    markers->device = device;
    pthread_mutex_init(&markers->lock, NULL);
    for (size_t slot = 0; slot < MARKER_SLOTS; slot++) {
        if (!create_slot(markers, pool, slot, error)) {
            markers_destroy(markers);
            return NULL;
        }
    }
    return markers;
}

void markers_destroy(struct markers *markers) {
    if (!markers) {
        return;
    }
    for (size_t slot = 0; slot < MARKER_SLOTS; slot++) {
        markers->device->vk.DestroyEvent(markers->device->handle, markers->events[slot], NULL);
    }
    pthread_mutex_destroy(&markers->lock);
    free(markers);
}

VkCommandBuffer markers_commands(const struct markers *markers, gpu_timeline_value timeline_value) {
    return markers->commands[timeline_value % MARKER_SLOTS];
}

static bool check_and_clear(struct markers *markers, gpu_timeline_value timeline_value) {
    struct gpu_device *device = markers->device;
    VkEvent event = markers->events[timeline_value % MARKER_SLOTS];
    const VkResult status = device->vk.GetEventStatus(device->handle, event);
    if (status == VK_EVENT_RESET) {
        return error_set(&markers->failure,
                         "submission %" PRIu64 " never ran to its end, though the driver reported success; "
                         "a watchdog may have cancelled it",
                         timeline_value);
    }
    return api_succeeded(status == VK_EVENT_SET ? device->vk.ResetEvent(device->handle, event) : status,
                         "checking a marker", &markers->failure);
}

bool markers_check(struct markers *markers, gpu_timeline_value timeline_value, struct error *error) {
    pthread_mutex_lock(&markers->lock);
    bool ok = !error_is_set(&markers->failure);
    while (ok && markers->checked < timeline_value) {
        ok = check_and_clear(markers, ++markers->checked);
    }
    pthread_mutex_unlock(&markers->lock);
    return ok || error_set(error, "%s", markers->failure.text);
}

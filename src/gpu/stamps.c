// A driver may cancel a submission and still signal its end. So each one ends by setting an event, which the
// host checks and clears.
#include <inttypes.h>

#include "gpu/internal.h"

struct stamps {
    struct gpu_device *device;
    VkEvent events[STAMP_SLOTS];
    VkCommandBuffer commands[STAMP_SLOTS];
    pthread_mutex_t lock; // guards the rest
    gpu_ticket checked;
    struct error failure;
};

static bool create_slot(struct stamps *stamps, VkCommandPool pool, size_t slot, struct error *error) {
    struct gpu_device *device = stamps->device;
    const VkEventCreateInfo info = {.sType = VK_STRUCTURE_TYPE_EVENT_CREATE_INFO};
    VkEvent event = VK_NULL_HANDLE;
    if (!api_succeeded(device->vk.CreateEvent(device->handle, &info, NULL, &event), "creating a stamp",
                       error)) {
        return false;
    }
    stamps->events[slot] = event;
    VkCommandBuffer *commands = &stamps->commands[slot];
    if (!commands_allocate(device, pool, commands, error) || !commands_begin(device, *commands, 0, error)) {
        return false;
    }
    device->vk.CmdSetEvent(*commands, event, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
    return api_succeeded(device->vk.EndCommandBuffer(*commands), "recording a stamp", error);
}

struct stamps *stamps_create(struct gpu_device *device, VkCommandPool pool, struct error *error) {
    struct stamps *stamps = calloc(1, sizeof *stamps);
    if (!stamps) {
        error_set(error, "out of host memory");
        return NULL;
    }
    stamps->device = device;
    pthread_mutex_init(&stamps->lock, NULL);
    for (size_t slot = 0; slot < STAMP_SLOTS; slot++) {
        if (!create_slot(stamps, pool, slot, error)) {
            stamps_destroy(stamps);
            return NULL;
        }
    }
    return stamps;
}

void stamps_destroy(struct stamps *stamps) {
    if (!stamps) {
        return;
    }
    for (size_t slot = 0; slot < STAMP_SLOTS; slot++) {
        stamps->device->vk.DestroyEvent(stamps->device->handle, stamps->events[slot], NULL);
    }
    pthread_mutex_destroy(&stamps->lock);
    free(stamps);
}

VkCommandBuffer stamps_commands(const struct stamps *stamps, gpu_ticket ticket) {
    return stamps->commands[ticket % STAMP_SLOTS];
}

static bool check_and_clear(struct stamps *stamps, gpu_ticket ticket) {
    struct gpu_device *device = stamps->device;
    VkEvent event = stamps->events[ticket % STAMP_SLOTS];
    const VkResult status = device->vk.GetEventStatus(device->handle, event);
    if (status == VK_EVENT_RESET) {
        return error_set(&stamps->failure,
                         "submission %" PRIu64 " never ran to its end, though the driver reported success; "
                         "a watchdog may have cancelled it",
                         ticket);
    }
    return api_succeeded(status == VK_EVENT_SET ? device->vk.ResetEvent(device->handle, event) : status,
                         "checking a stamp", &stamps->failure);
}

bool stamps_check(struct stamps *stamps, gpu_ticket ticket, struct error *error) {
    pthread_mutex_lock(&stamps->lock);
    bool ok = !error_is_set(&stamps->failure);
    while (ok && stamps->checked < ticket) {
        ok = check_and_clear(stamps, ++stamps->checked);
    }
    pthread_mutex_unlock(&stamps->lock);
    return ok || error_set(error, "%s", stamps->failure.text);
}

// A driver may cancel a submission and still signal its end. So each one ends by writing to a slot in host
// memory, which the host checks and clears.
#include <inttypes.h>

#include "gpu/internal.h"

struct stamps {
    struct gpu_buffer *slots;
    VkCommandBuffer commands[STAMP_SLOTS];
    pthread_mutex_t lock; // guards the rest
    gpu_ticket checked, first_missing;
};

static bool record(struct gpu_device *device, struct stamps *stamps, uint32_t slot, struct error *error) {
    VkCommandBuffer commands = stamps->commands[slot];
    if (!commands_begin(device, commands, 0, error)) {
        return false;
    }
    commands_full_barrier(device, commands);
    device->vk.CmdFillBuffer(commands, stamps->slots->handle, stamps->slots->start + slot * sizeof slot,
                             sizeof slot, slot + 1);
    commands_full_barrier(device, commands);
    return api_succeeded(device->vk.EndCommandBuffer(commands), "recording a stamp", error);
}

struct stamps *stamps_create(struct gpu_device *device, VkCommandPool pool, struct error *error) {
    struct stamps *stamps = calloc(1, sizeof *stamps);
    if (!stamps) {
        error_set(error, "out of host memory");
        return NULL;
    }
    pthread_mutex_init(&stamps->lock, NULL);
    stamps->slots = gpu_buffer_create(device, GPU_MEMORY_HOST, STAMP_SLOTS * sizeof(uint32_t), error);
    bool ok = stamps->slots != NULL;
    for (uint32_t slot = 0; ok && slot < STAMP_SLOTS; slot++) {
        ((uint32_t *)stamps->slots->mapping)[slot] = 0;
        ok = commands_allocate(device, pool, &stamps->commands[slot], error) &&
             record(device, stamps, slot, error);
    }
    if (!ok) {
        stamps_destroy(stamps);
        return NULL;
    }
    return stamps;
}

void stamps_destroy(struct stamps *stamps) {
    if (stamps) {
        buffer_release(stamps->slots);
        pthread_mutex_destroy(&stamps->lock);
        free(stamps);
    }
}

VkCommandBuffer stamps_commands(const struct stamps *stamps, gpu_ticket ticket) {
    return stamps->commands[ticket % STAMP_SLOTS];
}

bool stamps_check(struct stamps *stamps, gpu_ticket ticket, struct error *error) {
    uint32_t *slots = stamps->slots->mapping;
    pthread_mutex_lock(&stamps->lock);
    while (stamps->checked < ticket && !stamps->first_missing) {
        const uint64_t slot = ++stamps->checked % STAMP_SLOTS;
        stamps->first_missing = slots[slot] == slot + 1 ? 0 : stamps->checked;
        slots[slot] = 0;
    }
    const gpu_ticket missing = stamps->first_missing;
    pthread_mutex_unlock(&stamps->lock);
    return !missing || error_set(error,
                                 "submission %" PRIu64 " never ran to its end, though the driver reported "
                                 "success; a watchdog may have cancelled it",
                                 missing);
}

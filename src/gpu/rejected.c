// A list that only grows, so that readers need no lock.
#include "gpu/internal.h"

struct rejected {
    struct gpu_kernel kernel;
    struct rejected *next;
};

bool gpu_kernel_reject(struct gpu_device *device, const struct gpu_kernel *kernel, struct error *error) {
    struct rejected *entry = malloc(sizeof *entry);
    if (!entry) {
        return error_set(error, "out of host memory");
    }
    pthread_mutex_lock(&device->open_lock);
    *entry = (struct rejected){*kernel, device->rejected};
    device->rejected = entry;
    pthread_mutex_unlock(&device->open_lock);
    return true;
}

bool gpu_kernel_is_rejected(const struct gpu_device *device, const struct gpu_kernel *kernel) {
    const struct rejected *entry = device->rejected;
    while (entry && !gpu_kernels_equal(&entry->kernel, kernel)) {
        entry = entry->next;
    }
    return entry != NULL;
}

void rejected_release(struct gpu_device *device) {
    while (device->rejected) {
        struct rejected *entry = device->rejected;
        device->rejected = entry->next;
        free(entry);
    }
}

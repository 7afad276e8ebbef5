#include "kernel/denylist.h"

#include <stdatomic.h>

struct denylist {
    struct gpu_kernel kernel;
    uint64_t device;
    const struct denylist *older;
};

static const struct denylist *_Atomic newest;

const struct denylist *denylist_now(void) {
    return newest;
}

bool denylist_add(const struct gpu_caps *caps, const struct gpu_kernel *kernel) {
    struct denylist *entry = malloc(sizeof *entry);
    if (!entry) {
        return false;
    }
    *entry = (struct denylist){*kernel, caps->identity, newest};
    while (!atomic_compare_exchange_weak(&newest, &entry->older, entry)) {
    }
    return true;
}

bool denylist_holds(const struct denylist *list, const struct gpu_caps *caps,
                    const struct gpu_kernel *kernel) {
    while (list && !(list->device == caps->identity && gpu_kernels_equal(&list->kernel, kernel))) {
        list = list->older;
    }
    return list != NULL;
}

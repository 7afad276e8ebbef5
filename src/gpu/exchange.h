// Copies between devices, which are queued on both and return at once.
#pragma once

#include "gpu/queue.h"

#define GPU_PARCEL_BYTES (2 * MIB)

// The same bytes for one or more other devices.
struct gpu_parcel {
    struct gpu_span source;
    uint64_t bytes; // at most GPU_PARCEL_BYTES
    struct gpu_span targets[SETTINGS_MAX_DEVICES];
    size_t target_count;
};

// Needed once before `source` sends to `target`. Both are open. Fails if there is no memory for the link.
bool gpu_link(struct gpu_device *source, struct gpu_device *target, struct error *error);

// Each parcel is from another device, and is read before any is written. A source that fails before it has
// delivered fails its targets too. This waits only for a device that is many parcels behind.
void gpu_exchange(const struct gpu_parcel *parcels, size_t count);

// The Vulkan devices as the plug-in would see them under the same settings.
#pragma once

#include "gpu/device.h"

struct machine {
    struct settings settings;
    struct gpu_instance *instance;                    // null when Vulkan or the settings are at fault
    struct gpu_device *offered[SETTINGS_MAX_DEVICES]; // Scoria0, Scoria1, ...
    size_t offered_count;
};

// Fails when no device is offered. Call machine_close in either case.
bool machine_open(struct machine *machine, struct error *error);
void machine_close(struct machine *machine);

// The plug-in, and the Vulkan devices as it would see them under the same settings.
#pragma once

#include "gpu/device.h"

// The one beside this program, or else the one that was installed with it.
bool machine_find_plugin(char path[OS_PATH_BYTES], struct error *error);
// Has the programs that this one starts load it.
bool machine_name_plugin(struct error *error);

// ggml does not tell a device's driver, but Vulkan does for a card of the same name, whatever the backend.
bool machine_find_caps(const char *description, struct gpu_caps *caps);

struct machine {
    struct settings settings;
    struct gpu_instance *instance;                    // null when Vulkan or the settings are at fault
    struct gpu_device *offered[SETTINGS_MAX_DEVICES]; // Scoria0, Scoria1, ...
    size_t offered_count;
};

// Fails when no device is offered. Call machine_close in either case.
bool machine_open(struct machine *machine, struct error *error);
// The two halves of machine_open. Only the second starts Vulkan.
bool machine_read_settings(struct machine *machine, struct error *error);
bool machine_start(struct machine *machine, struct error *error);
void machine_close(struct machine *machine);

// The plug-in, and the Vulkan devices as it would see them under the same settings.
#pragma once

#include <limits.h>

#include "gpu/device.h"

#define PLUGIN_FILE "libggml-scoria.so"
#define INSTALLED_PLUGIN "../lib/scoria/" PLUGIN_FILE
#define PLUGIN_PATH_BYTES (PATH_MAX + sizeof INSTALLED_PLUGIN)

// The one beside this program, or else the one that was installed with it.
bool machine_find_plugin(char path[PLUGIN_PATH_BYTES], struct error *error);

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

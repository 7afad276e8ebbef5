// What has been learnt about a device, as text under a key: for the process, and in a file for each device,
// driver and build of the kernels. Any thread may call these. A file that cannot be used is never an error.
#pragma once

#include "gpu/device.h"

// Keys and values have no spaces.
#define TUNING_KEY_BYTES 160
#define TUNING_VALUE_BYTES 400

bool tuning_cache_find(const struct gpu_caps *caps, const char *key, char value[TUNING_VALUE_BYTES]);
void tuning_cache_store(const struct gpu_caps *caps, const char *key, const char *value);
// For this process only.
void tuning_cache_remember(const struct gpu_caps *caps, const char *key, const char *value);

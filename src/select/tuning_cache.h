// Remembers measured choices and passed self-tests, in memory and in a text file for each device, driver and
// build. A damaged, missing or unwritable file only means that the work is done again.
#pragma once

#include "gpu/device.h"

#define TUNING_KEY_BYTES 96

// Returns -1 if the choice is not known.
int tuning_cache_find(const struct gpu_caps *caps, const char *key);
void tuning_cache_store(const struct gpu_caps *caps, const char *key, int choice);

// The SCORIA_* environment variables; docs/settings.md describes them.
#pragma once

#include "base/os.h"

#define SETTINGS_MAX_DEVICES 16

enum device_choice { DEVICES_HARDWARE, DEVICES_SOFTWARE, DEVICES_ALL, DEVICES_LISTED };

struct settings {
    enum device_choice device_choice;
    unsigned listed_devices[SETTINGS_MAX_DEVICES]; // Vulkan device indices, in the order given
    unsigned listed_device_count;
    uint64_t memory_limit; // bytes, on each device; 0 for none
    bool portable_only;
    bool profile;
    char trace_path[OS_PATH_BYTES]; // empty for none
    bool verify;
    bool tuning_off;
    bool prepare_off;
    char variants[1024];    // names of variants to force, between commas
    bool serial;            // no fusion, reordering or replay
    bool audit;             // run each level backwards and check every dispatch's writes
    bool small_memory;      // scale the scratch limit and the arena down
    bool min_limits;        // plan as if the device had Vulkan's minimum limits
    bool short_submissions; // cut the work into as many submissions as a slow device would
    bool tunes_software;    // time on a software device what is otherwise timed only on a GPU
    bool prepares_software; // prepare a model's kernels on a software device too
    bool ignores_crashes;   // neither heed nor record the compiler's crashes; no variable sets it
};

// Fails on a value that it does not know, naming the variable and the values that it takes.
// Warns of a variable that it does not know.
bool settings_read(struct settings *settings, struct error *error);

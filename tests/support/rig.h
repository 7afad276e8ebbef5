// A device of a test's own, since a failure stays with its device, and the stops that follow from one.
#pragma once

#include "plugin/plugin.h"

struct rig {
    struct gpu_instance *instance;
    struct device device;
    ggml_backend_t backend;
};

// On the first device that the settings select. Does not open it yet.
void rig_find_device(struct rig *rig);
void rig_open(struct rig *rig);
// As if with another driver for each number, which has self-tests and rankings of its own.
void rig_open_as(struct rig *rig, uint64_t driver_number);
void rig_close(struct rig *rig);

// Returns the message with which the action would have stopped the process through ggml_abort, or NULL.
const char *catch_stop(void (*action)(void *argument), void *argument);
void assert_stops(void (*action)(void *argument), void *argument, const char *cause);

// What Scoria has logged above the debug level since log_start.
void log_start(void);
const char *logged(void);
void assert_logged(const char *text);

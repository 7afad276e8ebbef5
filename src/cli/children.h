// Work in child processes, so that a crash or a hang costs one task. Each child is this program, started with
// `arguments`. It reads a task from its channel and writes the answer there, until that is closed.
#pragma once

#include "base/process.h"

#define MAX_CHILDREN PROCESS_MAX_AWAITED

struct child_tasks {
    size_t count, processes;
    unsigned timeout_seconds; // of one task; 0 for none
    const char *const *arguments;
    void *context;
    // These two fail when the child has gone.
    bool (*ask)(void *context, size_t index, channel child);
    bool (*take_answer)(void *context, size_t index, channel child);
    // For a task that its child did not finish.
    void (*lose)(void *context, size_t index, const char *cause);
};

// Fails only if a process cannot be started. What the children print goes to standard error.
bool children_run(const struct child_tasks *tasks, struct error *error);

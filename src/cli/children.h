// Work in child processes, so that a crash or a hang costs one task. They are forked, so the caller must not
// have started threads or Vulkan. Results come back through shared memory.
#pragma once

#include "base/error.h"

#define MAX_CHILDREN 64

struct child_tasks {
    size_t count, processes;
    unsigned timeout_seconds; // of one task; 0 for none
    void *context;
    // In a child, which goes on to further tasks. What it prints goes to standard error.
    void (*run)(void *context, size_t index);
    // In the caller, for a task that its child did not finish.
    void (*lose)(void *context, size_t index, const char *cause);
};

// Fails only if no process can be started.
bool children_run(const struct child_tasks *tasks, struct error *error);

// Zeroed memory that later children share with the caller. It takes room only where it is written.
void *children_share(size_t bytes, struct error *error);
void children_unshare(void *memory, size_t bytes);

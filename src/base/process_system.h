// The half of base/process.h that differs between Windows and the rest.
#pragma once

#include "base/process.h"

#define SELF_MAX_WORDS 32

enum streams { STREAMS_SHARED, STREAMS_TO_ERROR, STREAMS_KEPT };

// The first words of a command that starts this program. Returns the file to run.
const char *system_self_command(const char *command[SELF_MAX_WORDS], size_t *count);
bool system_start(struct process *process, const char *file, const char *const command[],
                  enum streams streams, struct error *error);
// It may be asked again once the process has ended. `ending` says how it did.
bool system_wait(const struct process *process, double seconds, int *status, struct error *ending);
void system_kill(const struct process *process);
// For a process that has ended or was killed.
void system_release(const struct process *process);

// Every operating-system call of the plug-in, threads aside.
#pragma once

#include "base/error.h"

typedef void os_function(void);

// The loader stays open for the life of the process: drivers do not survive being unloaded.
os_function *os_vulkan_entry_point(struct error *error);

double os_seconds(void);
unsigned os_processor_count(void);
// "NAME=value" entries, up to a NULL.
char **os_environment(void);

// The path of `name` in Scoria's cache folder, which is created if it can be.
bool os_cache_path(const char *name, char *path, size_t path_bytes);

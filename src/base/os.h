// The plug-in's calls to the operating system, threads and signals aside. Paths are UTF-8 on Windows.
#pragma once

#include <stdio.h>

#include "base/error.h"

#define OS_PATH_BYTES 4096

typedef void os_function(void);

// The loader stays open for the life of the process: drivers do not survive being unloaded.
os_function *os_vulkan_entry_point(struct error *error);

double os_seconds(void);
unsigned os_processor_count(void);
// "NAME=value" entries, up to a NULL.
char **os_environment(void);
// For a variable that holds a path. False if it is unset, empty or too long.
bool os_path_variable(const char *name, char path[OS_PATH_BYTES]);

// The path of `name` in Scoria's cache folder, which is created if it can be.
bool os_cache_path(const char *name, char path[OS_PATH_BYTES]);

FILE *os_open(const char *path, const char *mode);
// Opens a file for appending, unless a living process has it open through this call.
FILE *os_open_locked(const char *path);
// Closes and removes it. A process that opens it meanwhile finds it empty.
void os_discard_locked(FILE *file, const char *path);
void os_remove(const char *path);

#ifdef _WIN32
// Returns `wide`, which is empty if the text does not fit.
wchar_t *os_widen(const char *text, wchar_t wide[OS_PATH_BYTES]);
#endif

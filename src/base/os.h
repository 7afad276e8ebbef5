// Files, the environment and the clock. On Windows, paths are UTF-8, and those that come back have forward
// slashes.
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
// A NULL value removes it.
bool os_set_variable(const char *name, const char *value);
// For a list of folders, such as PATH.
bool os_append_to_variable(const char *name, const char *folder);
// Has the console take what is printed as UTF-8.
void os_print_utf8(void);

// Fails unless the file exists. On Linux, links are followed.
bool os_absolute_path(const char *path, char absolute[OS_PATH_BYTES]);
bool os_is_folder(const char *path);
// Of the running program.
bool os_program_path(char path[OS_PATH_BYTES]);
// Creates an empty one, which the caller removes.
bool os_temporary_file(char path[OS_PATH_BYTES]);
// Respells a path so that a program can take it from its environment, whatever its code page.
void os_path_for_any_program(char path[OS_PATH_BYTES]);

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
bool os_narrow_path(const wchar_t *wide, char path[OS_PATH_BYTES]);
#endif

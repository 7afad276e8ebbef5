// Text in buffers of a fixed size. What does not fit is cut off.
#pragma once

#include "base/support.h"

// Both return whether all of it fitted.
bool text_format(char *text, size_t bytes, const char *format, ...) PRINTF_LIKE(3);
bool text_append(char *text, size_t bytes, const char *format, ...) PRINTF_LIKE(3);

// For an array.
#define TEXT_FORMAT(array, ...) text_format(array, sizeof(array), __VA_ARGS__)
#define TEXT_APPEND(array, ...) text_append(array, sizeof(array), __VA_ARGS__)

static inline bool text_starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static inline bool text_ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

// The last part of a path.
static inline const char *path_name(const char *path) {
    const char *name = path + strlen(path);
    while (name > path && !strchr(OS_SLASHES, name[-1])) {
        name--;
    }
    return name;
}

// Cuts the last part off a path that has a slash. Returns `path`.
static inline char *path_cut_name(char *path) {
    const size_t length = (size_t)(path_name(path) - path);
    path[length - (length > 1)] = '\0';
    return path;
}

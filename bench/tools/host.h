// What both benchmark tools need from their surroundings. A failure here ends the program with its cause.
#pragma once

#include <ggml-backend.h>
#include <stdnoreturn.h>

noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Loads the backends beside the host's libraries, and the plug-in that GGML_BACKEND_PATH names.
ggml_backend_dev_t host_open_device(const char *host_folder, const char *name);

// GGML_TYPE_COUNT if ggml has none.
enum ggml_type host_type_named(const char *name);

int host_thread_count(void);
void *host_resize(void *memory, size_t bytes);
// False if the file is absent or shorter.
bool host_read_file(const char *path, void *data, size_t bytes);
// The file appears whole or not at all.
void host_write_file(const char *path, const void *data, size_t bytes);

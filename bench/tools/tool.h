// What the benchmark's tools need from their surroundings. A failure here ends the program with its cause.
#pragma once

#include <ggml-backend.h>
#include <stdnoreturn.h>

noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Loads the backends beside llama.cpp's libraries, and the plug-in that GGML_BACKEND_PATH names.
ggml_backend_dev_t tool_open_device(const char *llama_folder, const char *name);

int tool_thread_count(void);
void *tool_resize(void *memory, size_t bytes);
// The file appears whole or not at all.
void tool_write_file(const char *path, const void *data, size_t bytes);

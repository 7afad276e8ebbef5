#include "tool.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

noreturn void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _Exit(EXIT_FAILURE); // a backend's exit handlers may not expect live buffers
}

ggml_backend_dev_t tool_open_device(const char *llama_folder, const char *name) {
    ggml_backend_load_all_from_path(llama_folder);
    ggml_backend_dev_t device = ggml_backend_dev_by_name(name);
    if (!device) {
        fail("there is no device named %s", name);
    }
    return device;
}

int tool_thread_count(void) {
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

void *tool_resize(void *memory, size_t bytes) {
    void *resized = realloc(memory, bytes);
    if (!resized) {
        fail("cannot allocate %zu bytes", bytes);
    }
    return resized;
}

void tool_write_file(const char *path, const void *data, size_t bytes) {
    char partial[4096];
    snprintf(partial, sizeof partial, "%s.%d", path, (int)getpid());
    FILE *file = fopen(partial, "wb");
    if (!file || fwrite(data, 1, bytes, file) != bytes || fclose(file) != 0 || rename(partial, path) != 0) {
        fail("cannot write %s: %s", path, strerror(errno));
    }
}

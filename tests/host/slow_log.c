// Preloaded, it delays llama.cpp's logger as a busy machine does. That flushes after each line.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for RTLD_NEXT
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int fflush(FILE *stream) {
    if (gettid() != getpid()) {
        usleep(200000); // far longer than a program takes to end
    }
    return ((int (*)(FILE *))dlsym(RTLD_NEXT, "fflush"))(stream);
}

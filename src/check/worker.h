// The process that holds the device. It takes jobs on its standard input, a socket, and answers there.
#pragma once

#include "check/outcome.h"

#define WORKER_FLAG "--worker"

// Its first message.
struct device_info {
    char device[64], description[256], backend[64];
    struct error failure;
};

// Loads the backends that lie beside libggml, and not the one that GGML_BACKEND_PATH names.
void worker_load_llama_backends(void);

// An empty `device` is the first of the backend file. Returns the exit status.
int worker_run(const char *backend_path, const char *device);

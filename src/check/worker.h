// The process that holds the device. It takes jobs on its channel, and answers there.
#pragma once

#include "base/process.h"
#include "check/outcome.h"
#include "ggml-backend.h"

#define WORKER_FLAG "--worker"

// Its first message.
struct device_info {
    char device[64], description[256], backend[64];
    struct error failure;
};

// Opens the llama.cpp in that folder, and loads its backends and then the file. An empty `name` is that
// file's first discrete GPU, or else its first device. Returns NULL on failure.
ggml_backend_dev_t worker_find_device(const char *llama_folder, const char *path, const char *name,
                                      struct error *error);
// In the parent of such a process. If Scoria has refused that llama.cpp, it has only printed why, and that
// replaces the failure.
void worker_add_refusal(const struct process *worker, struct error *failure);

// Returns the exit status.
int worker_run(const char *llama_folder, const char *backend_path, const char *device);

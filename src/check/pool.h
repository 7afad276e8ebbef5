// Worker processes. One that crashes or hangs is replaced, so that ends only the case that it had.
#pragma once

#include "check/job.h"
#include "check/worker.h"

#define POOL_MAX_WORKERS 16

struct pool {
    const char *llama_folder, *backend_path, *device;
    double timeout_seconds;
    size_t size;

    struct device_info info;
    struct worker {
        struct process process;
        struct outcome *outcome; // NULL when idle
        double deadline;
    } workers[POOL_MAX_WORKERS];
};

// The caller has set the first five fields and zeroed the rest. Call pool_close in either case.
bool pool_open(struct pool *pool, struct error *error);
void pool_close(struct pool *pool);

// Waits for a free worker. The outcome is there after pool_drain. Fails if no worker can be started.
bool pool_submit(struct pool *pool, const struct job *job, struct outcome *outcome, struct error *error);
void pool_drain(struct pool *pool);

// Worker processes. One that crashes or hangs is replaced, so that ends only the case that it had.
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "check/job.h"
#include "check/worker.h"

#define POOL_MAX_WORKERS 16

struct pool {
    const char *backend_path, *device;
    double timeout_seconds;
    size_t size;

    struct device_info info;
    struct worker {
        pid_t process; // 0 if there is none
        int channel;
        FILE *output;
        struct outcome *outcome; // NULL when idle
        double deadline;
    } workers[POOL_MAX_WORKERS];
};

// The caller has set the first four fields and zeroed the rest. Call pool_close in either case.
bool pool_open(struct pool *pool, struct error *error);
void pool_close(struct pool *pool);

// Waits for a free worker. The outcome is there after pool_drain. Fails if no worker can be started.
bool pool_submit(struct pool *pool, const struct job *job, struct outcome *outcome, struct error *error);
void pool_drain(struct pool *pool);

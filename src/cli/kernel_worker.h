// The child processes of `scoria kernels`, which alone meet the driver and the model.
#pragma once

#include "base/process.h"
#include "cli/kernel_report.h"

#define KERNEL_WORKER_FLAG "--worker"

struct kernel_task {
    enum { TASK_INSPECT, TASK_LIST, TASK_COMPILE } kind;
    char llama_folder[OS_PATH_BYTES];
    char model[OS_PATH_BYTES]; // empty for the built-in graphs
    uint64_t types;
    struct gpu_caps caps;
    struct listed_kernel kernel;
};

// The answers, in their order:
//
// - TASK_INSPECT: a struct error; if that is empty, the capabilities, then the probe's struct error and the
//   capabilities again, with the tile layout.
// - TASK_LIST: a struct error, a size_t, and so many listed kernels.
// - TASK_COMPILE: a struct reported_kernel, with nothing in its `listed`.
int kernel_worker_run(void);

// A kernel points to the program's constants, which lie elsewhere in each process. So it travels packed.
void kernel_pack(struct gpu_kernel *kernel);
void kernel_unpack(struct gpu_kernel *kernel);

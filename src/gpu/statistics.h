// What a driver's compiler says about a kernel. Each driver has figures and names of its own.
#pragma once

#include "gpu/program.h"

#define GPU_MAX_STATISTICS 32

// The figures that several drivers have.
enum gpu_figure { GPU_REGISTERS, GPU_SPILLS, GPU_SHARED_BYTES, GPU_INSTRUCTIONS, GPU_FIGURE_COUNT };

struct gpu_statistics {
    uint32_t count;
    struct gpu_statistic {
        char name[56];
        double value;
    } all[GPU_MAX_STATISTICS];
};

// Compiles the launch's kernel as gpu_compile does. There are no statistics unless the driver offers them and
// the instance's settings have `profile`.
enum gpu_compilation gpu_compile_with_statistics(struct gpu_device *device, const struct gpu_launch *launch,
                                                 struct gpu_statistics *statistics, struct error *error);

// NaN where the driver does not tell.
double gpu_statistics_figure(const struct gpu_statistics *statistics, enum gpu_figure figure);

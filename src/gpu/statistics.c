#include "gpu/statistics.h"

#include <math.h>
#include <stdio.h>

#include "gpu/internal.h"

static const struct figure_name {
    enum gpu_figure figure;
    const char *name;
} figure_names[] = {
    // RADV
    {GPU_REGISTERS, "VGPRs"},
    {GPU_SPILLS, "Spilled VGPRs"},
    {GPU_SHARED_BYTES, "LDS size"},
    {GPU_INSTRUCTIONS, "Instructions"},
    // ANV, which renamed some after Mesa 25.0
    {GPU_REGISTERS, "Max live registers"},
    {GPU_SPILLS, "Spills"},
    {GPU_SPILLS, "Spill Count"},
    {GPU_SHARED_BYTES, "Workgroup Memory Size"},
    {GPU_INSTRUCTIONS, "Instruction Count"},
    // NVIDIA
    {GPU_REGISTERS, "Register Count"},
    {GPU_SHARED_BYTES, "Shared Memory Size"},
};

static double value_of(const VkPipelineExecutableStatisticKHR *statistic) {
    switch (statistic->format) {
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_BOOL32_KHR: return statistic->value.b32;
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR: return (double)statistic->value.i64;
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_FLOAT64_KHR: return statistic->value.f64;
    default: return (double)statistic->value.u64;
    }
}

static void read_statistics(struct gpu_device *device, VkPipeline pipeline,
                            struct gpu_statistics *statistics) {
    VkPipelineExecutableStatisticKHR told[GPU_MAX_STATISTICS];
    uint32_t count = COUNT_OF(told);
    for (uint32_t i = 0; i < count; i++) {
        told[i] =
            (VkPipelineExecutableStatisticKHR){.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR};
    }
    const VkPipelineExecutableInfoKHR info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR,
                                              .pipeline = pipeline};
    const VkResult result =
        device->vk.GetPipelineExecutableStatisticsKHR(device->handle, &info, &count, told);
    statistics->count = result >= VK_SUCCESS ? count : 0;
    for (uint32_t i = 0; i < statistics->count; i++) {
        struct gpu_statistic *statistic = &statistics->all[i];
        (void)snprintf(statistic->name, sizeof statistic->name, "%.*s", (int)sizeof statistic->name - 1,
                       told[i].name);
        statistic->value = value_of(&told[i]);
    }
}

enum gpu_compilation gpu_compile_with_statistics(struct gpu_device *device, const struct gpu_launch *launch,
                                                 struct gpu_statistics *statistics, struct error *error) {
    struct pipeline pipeline;
    const enum gpu_compilation compilation =
        pipeline_cache_get(device->pipelines, launch, 1, &pipeline, error);
    statistics->count = 0;
    if (compilation == GPU_COMPILED && device->options.pipeline_statistics) {
        read_statistics(device, pipeline.handle, statistics);
    }
    return compilation;
}

double gpu_statistics_figure(const struct gpu_statistics *statistics, enum gpu_figure figure) {
    for (const struct figure_name *known = figure_names; known < figure_names + COUNT_OF(figure_names);
         known++) {
        for (uint32_t i = 0; known->figure == figure && i < statistics->count; i++) {
            if (strcmp(statistics->all[i].name, known->name) == 0) {
                return statistics->all[i].value;
            }
        }
    }
    return NAN;
}

uint32_t statistics_count_registers(struct gpu_device *device, VkPipeline pipeline) {
    struct gpu_statistics statistics;
    read_statistics(device, pipeline, &statistics);
    const double registers = gpu_statistics_figure(&statistics, GPU_REGISTERS);
    return isnan(registers) ? 0 : (uint32_t)registers;
}

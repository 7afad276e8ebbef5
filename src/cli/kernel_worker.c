#include "cli/kernel_worker.h"

#include "abi/installation.h"
#include "base/log.h"
#include "cli/kernel_sources.h"
#include "cli/llama_cpp.h"
#include "cli/machine.h"
#include "plugin/described.h"
#include "select/tile_layout.h"

// NOLINTBEGIN(performance-no-int-to-ptr)
static void move_pointers(struct gpu_kernel *kernel, uintptr_t distance) {
    kernel->shader = (const struct gpu_shader *)((uintptr_t)kernel->shader + distance);
    kernel->variant = kernel->variant ? (const char *)((uintptr_t)kernel->variant + distance) : NULL;
}
// NOLINTEND(performance-no-int-to-ptr)

void kernel_pack(struct gpu_kernel *kernel) {
    move_pointers(kernel, -(uintptr_t)move_pointers);
}

void kernel_unpack(struct gpu_kernel *kernel) {
    move_pointers(kernel, (uintptr_t)move_pointers);
}

#define ANSWER(value) channel_send(channel_to_parent(), &(value), sizeof(value))

static void drop_line(enum log_level level, const char *line) {
    (void)level, (void)line;
}

// Scoria0, which stays open until the process ends. NULL on failure.
static struct gpu_device *open_device(struct error *error) {
    static struct machine machine;
    if (!machine.instance && machine_read_settings(&machine, error)) {
        machine.settings.profile = true; // has the driver keep its statistics
        // Otherwise one crash would deny the rest of its shader's kernels.
        machine.settings.ignores_crashes = true;
        machine_start(&machine, error);
    }
    if (!machine.offered_count) {
        error_set(error, "the device is gone");
        return NULL;
    }
    return gpu_device_open(machine.offered[0], error) ? machine.offered[0] : NULL;
}

static bool inspect_device(void) {
    struct error error = {0};
    struct gpu_device *device = open_device(&error);
    if (!ANSWER(error) || !device) {
        return false;
    }
    struct gpu_caps caps = *gpu_device_caps(device);
    ANSWER(caps);
    if (caps.tier == GPU_TIER_COOPMAT) {
        tile_layout_find(device, &caps.tile_layout, &error);
    }
    return ANSWER(error) && ANSWER(caps);
}

static bool list_kernels(const struct kernel_task *task) {
    struct error error = {0};
    struct kernel_list list = {0};
    const bool is_open = *task->model ? llama_cpp_open_for_models(task->llama_folder, &error)
                                      : installation_open(task->llama_folder, &error);
    ggml_backend_dev_t device = is_open ? described_device_create(&task->caps, &error) : NULL;
    if (device) {
        *task->model ? list_model_kernels(device, task->model, task->types, &list, &error)
                     : list_built_in_kernels(device, task->types, &list, &error);
    }
    bool ok = ANSWER(error) && ANSWER(list.count);
    for (size_t i = 0; ok && i < list.count; i++) {
        kernel_pack(&list.kernels[i].kernel);
        ok = ANSWER(list.kernels[i]);
    }
    free(list.kernels);
    described_device_destroy(device);
    return ok;
}

static bool compile_kernel(const struct listed_kernel *listed) {
    struct reported_kernel reported = {0};
    struct gpu_launch launch = {listed->kernel, .argument_bytes = listed->argument_bytes};
    kernel_unpack(&launch.kernel);
    struct gpu_device *device = open_device(&reported.cause);
    const bool is_compiled = device && gpu_compile_with_statistics(device, &launch, &reported.statistics,
                                                                   &reported.cause) == GPU_COMPILED;
    reported.status = is_compiled ? KERNEL_OK : KERNEL_FAILED;
    return ANSWER(reported);
}

int kernel_worker_run(void) {
    log_set_sink(drop_line); // the report has every failure
    struct kernel_task task;
    bool ok = true;
    while (ok && channel_receive(channel_to_parent(), &task, sizeof task)) {
        ok = task.kind == TASK_INSPECT ? inspect_device()
             : task.kind == TASK_LIST  ? list_kernels(&task)
                                       : compile_kernel(&task.kernel);
    }
    return EXIT_SUCCESS;
}

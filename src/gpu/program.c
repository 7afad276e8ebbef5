// Records launches into command buffers, one for each submission.
#include "gpu/internal.h"

// Kernels reset a device that is busy for 2 s. Estimates assume a slow device and aim far below that.
#define SUBMISSION_SECONDS 0.25
#define SHORT_SUBMISSION_SECONDS 1e-6
#define MAX_PIECES_OF_A_LAUNCH 1024
#define ARGUMENT_SLOT_BYTES 256
// Up to these, recording a program again costs less than submitting it, and delaying it costs little.
#define MAX_BRIEF_LAUNCHES 24
#define MAX_BRIEF_SECONDS 0.002

struct gpu_program {
    struct gpu_device *device;
    VkCommandPool pool;
    VkCommandBuffer *submissions;
    size_t submission_count, submission_capacity;
    struct pipeline *pipelines; // one for each launch
    size_t launch_count;
    struct gpu_launch *launches;  // only of a brief program
    struct gpu_buffer *arguments; // a slot for each launch; only if some do not fit in push constants
    VkQueryPool timestamps;       // before and after each launch; only if timed
    gpu_timeline_value last_run;
    struct readbacks readbacks;
};

struct recorder {
    struct gpu_program *program;
    struct error *error;
    VkCommandBuffer commands;
    VkPipeline bound;
    double budget_seconds, spent_seconds;
};

// A driver may emulate the matrices that it lists. A discrete card has the speed to spare for that, but on
// any other device they count as fast only once they have been timed against the portable kernel.
static double estimate_seconds(const struct gpu_caps *caps, const struct gpu_launch *launch,
                               const struct pipeline *pipeline) {
    const bool discrete = caps->kind == GPU_DISCRETE;
    const bool has_fast_matrices = pipeline->uses_matrices && (discrete || launch->kernel.is_ranked);
    const double bytes_per_second = discrete ? 50e9 : 10e9;
    const double flops_per_second = (discrete ? 500e9 : 100e9) * (has_fast_matrices ? 8 : 1);
    return (double)launch->bytes / bytes_per_second + (double)launch->flops / flops_per_second;
}

static bool begin_submission(struct recorder *recorder) {
    struct gpu_program *program = recorder->program;
    VkCommandBuffer *submissions =
        (VkCommandBuffer *)array_make_room((void *)program->submissions, program->submission_count,
                                           &program->submission_capacity, sizeof(VkCommandBuffer));
    if (!submissions) {
        return error_set(recorder->error, "out of host memory");
    }
    program->submissions = submissions;
    if (!commands_allocate(program->device, program->pool, &recorder->commands, recorder->error)) {
        return false;
    }
    submissions[program->submission_count++] = recorder->commands;
    recorder->bound = VK_NULL_HANDLE;
    recorder->spent_seconds = 0;
    return commands_begin(program->device, recorder->commands, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT,
                          recorder->error);
}

static bool end_submission(struct recorder *recorder) {
    return api_succeeded(recorder->program->device->vk.EndCommandBuffer(recorder->commands),
                         "recording commands", recorder->error);
}

static bool record_piece(struct recorder *recorder, size_t index, const struct gpu_launch *launch,
                         const uint32_t first[3], const uint32_t groups[3], double seconds) {
    struct gpu_program *program = recorder->program;
    struct gpu_device *device = program->device;
    if (recorder->spent_seconds > 0 && recorder->spent_seconds + seconds > recorder->budget_seconds &&
        !(end_submission(recorder) && begin_submission(recorder))) {
        return false;
    }
    recorder->spent_seconds += seconds;

    if (recorder->bound != program->pipelines[index].handle) {
        recorder->bound = program->pipelines[index].handle;
        device->vk.CmdBindPipeline(recorder->commands, VK_PIPELINE_BIND_POINT_COMPUTE, recorder->bound);
    }
    uint8_t push[PUSH_HEADER_BYTES + GPU_MAX_ARGUMENT_BYTES] = {0};
    const bool indirect = launch_is_indirect(device, launch);
    const uint64_t slot = indirect ? program->arguments->range.address + index * ARGUMENT_SLOT_BYTES : 0;
    const uint32_t bytes = indirect ? sizeof slot : launch->argument_bytes;
    memcpy(push, first, 3 * sizeof *first);
    memcpy(push + PUSH_HEADER_BYTES, indirect ? (const void *)&slot : launch->arguments, bytes);
    device->vk.CmdPushConstants(recorder->commands, pipeline_cache_layout(device->pipelines),
                                VK_SHADER_STAGE_COMPUTE_BIT, 0, PUSH_HEADER_BYTES + bytes, push);
    device->vk.CmdDispatch(recorder->commands, groups[0], groups[1], groups[2]);
    return true;
}

static double count_groups(const uint32_t groups[3]) {
    return (double)groups[0] * groups[1] * groups[2];
}

// The largest piece of the grid that the device takes and that fits one submission, halving from the last
// axis.
static void choose_piece(const struct recorder *recorder, const struct gpu_launch *launch,
                         double group_seconds, uint32_t piece[3]) {
    const struct gpu_limits *limits = &recorder->program->device->caps.limits;
    for (int axis = 0; axis < 3; axis++) {
        piece[axis] = (uint32_t)min_u64(launch->grid[axis], limits->groups[axis]);
    }
    for (int axis = 2; axis >= 0; axis--) {
        while (piece[axis] > 1 && count_groups(piece) * group_seconds > recorder->budget_seconds &&
               count_groups(piece) * MAX_PIECES_OF_A_LAUNCH > count_groups(launch->grid)) {
            piece[axis] = (uint32_t)divide_up(piece[axis], 2);
        }
    }
}

static bool record_grid(struct recorder *recorder, size_t index, const struct gpu_launch *launch) {
    const uint32_t *grid = launch->grid;
    const struct gpu_program *program = recorder->program;
    const double group_seconds =
        estimate_seconds(&program->device->caps, launch, &program->pipelines[index]) / count_groups(grid);
    uint32_t piece[3];
    choose_piece(recorder, launch, group_seconds, piece);
    for (uint64_t z = 0; z < grid[2]; z += piece[2]) {
        for (uint64_t y = 0; y < grid[1]; y += piece[1]) {
            for (uint64_t x = 0; x < grid[0]; x += piece[0]) {
                const uint32_t first[3] = {(uint32_t)x, (uint32_t)y, (uint32_t)z};
                const uint32_t groups[3] = {(uint32_t)min_u64(piece[0], grid[0] - x),
                                            (uint32_t)min_u64(piece[1], grid[1] - y),
                                            (uint32_t)min_u64(piece[2], grid[2] - z)};
                if (!record_piece(recorder, index, launch, first, groups,
                                  count_groups(groups) * group_seconds)) {
                    return false;
                }
            }
        }
    }
    return true;
}

static void record_timestamp(const struct recorder *recorder, size_t query) {
    const struct gpu_program *program = recorder->program;
    if (program->timestamps) {
        program->device->vk.CmdWriteTimestamp(recorder->commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                                              program->timestamps, (uint32_t)query);
    }
}

static bool record_launches(struct recorder *recorder, const struct gpu_launch *launches) {
    const struct gpu_program *program = recorder->program;
    for (size_t i = 0; i < program->launch_count; i++) {
        if (i > 0 && (launches[i].after_barrier || program->timestamps)) {
            commands_shader_barrier(program->device, recorder->commands);
        }
        if (!record_grid(recorder, i, &launches[i])) {
            return false;
        }
        record_timestamp(recorder, i + 1);
    }
    commands_full_barrier(program->device, recorder->commands);
    return true;
}

static bool record(struct gpu_program *program, const struct gpu_launch *launches, struct error *error) {
    struct gpu_device *device = program->device;
    struct recorder recorder = {.program = program,
                                .error = error,
                                .budget_seconds = device->instance->settings.short_submissions
                                                      ? SHORT_SUBMISSION_SECONDS
                                                      : SUBMISSION_SECONDS};
    if (!commands_create_pool(device, &program->pool, error) || !begin_submission(&recorder)) {
        return false;
    }
    if (program->timestamps) {
        device->vk.CmdResetQueryPool(recorder.commands, program->timestamps, 0,
                                     (uint32_t)program->launch_count + 1);
    }
    record_timestamp(&recorder, 0);
    if (!record_launches(&recorder, launches) || !end_submission(&recorder)) {
        return false;
    }
    if (program->launch_count > MAX_BRIEF_LAUNCHES || program->submission_count > 1 || program->timestamps ||
        recorder.spent_seconds > MAX_BRIEF_SECONDS) {
        return true;
    }
    program->launches = calloc(program->launch_count + 1, sizeof *launches);
    for (size_t i = 0; program->launches && i < program->launch_count; i++) {
        program->launches[i] = launches[i];
    }
    return program->launches || error_set(error, "out of host memory");
}

static bool upload_indirect_arguments(struct gpu_program *program, const struct gpu_launch *launches,
                                      struct error *error) {
    for (size_t i = 0; i < program->launch_count; i++) {
        if (!launch_is_indirect(program->device, &launches[i])) {
            continue;
        }
        if (!program->arguments) {
            program->arguments = gpu_buffer_create(program->device, GPU_MEMORY_DEVICE,
                                                   program->launch_count * ARGUMENT_SLOT_BYTES, error);
        }
        if (!program->arguments) {
            return false;
        }
        gpu_upload((struct gpu_span){program->arguments, i * ARGUMENT_SLOT_BYTES}, launches[i].arguments,
                   launches[i].argument_bytes);
    }
    return true;
}

static bool create_timestamps(struct gpu_program *program, struct error *error) {
    struct gpu_device *device = program->device;
    if (!device->tick_mask) {
        return error_set(error, "%s cannot time its work", device->caps.name);
    }
    const VkQueryPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                        .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                        .queryCount = (uint32_t)program->launch_count + 1};
    return api_succeeded(device->vk.CreateQueryPool(device->handle, &info, NULL, &program->timestamps),
                         "creating timers", error);
}

struct gpu_program *gpu_program_create(struct gpu_device *device, const struct gpu_launch *launches,
                                       size_t count, bool timed, struct error *error) {
    struct gpu_program *program = calloc(1, sizeof *program);
    struct pipeline *pipelines = calloc(count + 1, sizeof *pipelines);
    if (!program || !pipelines) {
        free(program);
        free(pipelines);
        error_set(error, "out of host memory");
        return NULL;
    }
    *program = (struct gpu_program){.device = device, .pipelines = pipelines, .launch_count = count};
    if (pipeline_cache_get(device->pipelines, launches, count, pipelines, error) != GPU_COMPILED ||
        !upload_indirect_arguments(program, launches, error) ||
        (timed && !create_timestamps(program, error)) || !record(program, launches, error)) {
        gpu_program_destroy(program);
        return NULL;
    }
    return program;
}

void gpu_program_destroy(struct gpu_program *program) {
    if (!program) {
        return;
    }
    struct gpu_device *device = program->device;
    readbacks_end(device->queue, &program->readbacks);
    gpu_wait(device, program->last_run);
    device->vk.DestroyCommandPool(device->handle, program->pool, NULL);
    device->vk.DestroyQueryPool(device->handle, program->timestamps, NULL);
    gpu_buffer_destroy(program->arguments);
    free((void *)program->submissions);
    free(program->launches);
    free(program->pipelines);
    free(program);
}

static void record_into_batch(VkCommandBuffer commands, void *argument) {
    struct gpu_program *program = argument;
    record_launches(&(struct recorder){program, .commands = commands, .budget_seconds = SUBMISSION_SECONDS},
                    program->launches);
}

bool gpu_program_run(struct gpu_program *program, struct error *error) {
    struct queue *queue = program->device->queue;
    if (program->launches && transfers_join_arrival(queue, record_into_batch, program)) {
        return gpu_check(program->device, error);
    }
    const size_t last = program->submission_count - 1;
    for (size_t i = 0; i < last; i++) {
        queue_submit(queue, &program->submissions[i], 1);
    }
    program->last_run =
        readbacks_submit(queue, &program->readbacks, program->pool, program->submissions[last]);
    return gpu_check(program->device, error);
}

bool gpu_program_report(struct gpu_program *program, struct gpu_launch_report *reports, struct error *error) {
    struct gpu_device *device = program->device;
    const size_t count = program->launch_count + 1;
    uint64_t *ticks = calloc(count, sizeof *ticks);
    if (!ticks) {
        return error_set(error, "out of host memory");
    }
    gpu_wait(device, program->last_run);
    const bool ok =
        gpu_check(device, error) &&
        api_succeeded(device->vk.GetQueryPoolResults(device->handle, program->timestamps, 0, (uint32_t)count,
                                                     count * sizeof *ticks, ticks, sizeof *ticks,
                                                     VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
                      "reading timers", error);
    for (size_t i = 0; ok && i < program->launch_count; i++) {
        reports[i].seconds =
            (double)((ticks[i + 1] - ticks[i]) & device->tick_mask) * device->seconds_per_tick;
        reports[i].registers = program->pipelines[i].registers;
    }
    free(ticks);
    return ok;
}

// A list of shader launches, recorded once and run any number of times.
#pragma once

#include <string.h>

#include "gpu/constant_ids.h"
#include "gpu/queue.h"

#define GPU_MAX_ARGUMENT_BYTES 240

struct gpu_code {
    const uint32_t *begin, *end;
};

// Each shader is built twice: for arguments in push constants, and behind an address for devices
// whose push constants are too small.
struct gpu_shader {
    const char *name;
    struct gpu_code pushed, indirect;
};

// What decides a pipeline.
struct gpu_kernel {
    const struct gpu_shader *shader;
    uint32_t threads; // a multiple of the subgroup size
    uint32_t constants[GPU_MAX_CONSTANTS];
    const char *variant;    // names it in profiles and messages; NULL for the shader's own name
    uint32_t subgroup_size; // one of the device's; 0 for its default
    bool is_ranked;         // it was chosen by timing; no part of the pipeline
};

static inline const char *gpu_kernel_name(const struct gpu_kernel *kernel) {
    return kernel->variant ? kernel->variant : kernel->shader->name;
}

// Mixes in all but the shader.
static inline uint64_t gpu_kernel_hash(uint64_t hash, const struct gpu_kernel *kernel) {
    hash = hash_mix(hash, (uint64_t)kernel->subgroup_size << 32 | kernel->threads);
    for (size_t id = 0; id < GPU_MAX_CONSTANTS; id++) {
        hash = hash_mix(hash, kernel->constants[id]);
    }
    return hash;
}

static inline bool gpu_kernels_equal(const struct gpu_kernel *a, const struct gpu_kernel *b) {
    return a->shader == b->shader && a->threads == b->threads && a->subgroup_size == b->subgroup_size &&
           memcmp(a->constants, b->constants, sizeof a->constants) == 0;
}

static inline uint32_t gpu_kernel_subgroup_size(const struct gpu_caps *caps,
                                                const struct gpu_kernel *kernel) {
    return kernel->subgroup_size ? kernel->subgroup_size : caps->limits.subgroup_size;
}

// The 32-bit registers that each thread of the kernel can hold without spilling.
uint32_t gpu_kernel_registers(const struct gpu_caps *caps, const struct gpu_kernel *kernel);

// About twice the largest cache of such a device.
static inline uint64_t gpu_uncached_bytes(const struct gpu_caps *caps) {
    static const uint64_t bytes[] = {
        [GPU_DISCRETE] = 256 * MIB, [GPU_INTEGRATED] = 64 * MIB, [GPU_SOFTWARE] = 8 * MIB};
    return bytes[caps->kind];
}

// Whether the device has the kernel's subgroup size, and can run its workgroup in full subgroups.
bool gpu_kernel_fits(const struct gpu_caps *caps, const struct gpu_kernel *kernel);

struct gpu_launch {
    struct gpu_kernel kernel;
    uint32_t grid[3]; // any size: it is split to fit the device
    uint32_t argument_bytes;
    uint8_t arguments[GPU_MAX_ARGUMENT_BYTES];
    bool after_barrier;    // sees the writes of every launch before it
    uint64_t bytes, flops; // the work, from which submissions are cut
};

struct gpu_launch_report {
    double seconds;
    uint32_t registers; // 0 where the driver does not tell
};

enum gpu_compilation {
    GPU_COMPILED,
    GPU_REFUSED,    // the driver cannot compile one of the kernels, and is not asked again
    GPU_INTERRUPTED // memory ran out or the device was lost, so a later call tries again
};

// Compiles the launches' missing pipelines, in parallel. The result is that of the first one that fails.
enum gpu_compilation gpu_compile(struct gpu_device *device, const struct gpu_launch *launches, size_t count,
                                 struct error *error);

struct gpu_program;

// Compiles as gpu_compile does. A timed program runs its launches one at a time.
struct gpu_program *gpu_program_create(struct gpu_device *device, const struct gpu_launch *launches,
                                       size_t count, bool timed, struct error *error);
// Waits for its last run. Takes NULL.
void gpu_program_destroy(struct gpu_program *program);

// Queues the program and returns at once. A brief one behind a copy from another device waits for the next
// submission, as transfers do.
bool gpu_program_run(struct gpu_program *program, struct error *error);
// Waits for a timed program's last run and fills in one report for each launch.
bool gpu_program_report(struct gpu_program *program, struct gpu_launch_report *reports, struct error *error);

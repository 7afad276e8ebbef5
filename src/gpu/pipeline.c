// Pipelines, compiled on first use and kept for the life of the device. Drivers cache them on disk.
#include <string.h>

#include "base/log.h"
#include "base/os.h"
#include "base/parallel.h"
#include "gpu/crash_guard.h"
#include "gpu/internal.h"

#define BUCKET_COUNT 1024
#define QUIET_SECONDS 2.0 // of compiling, before saying so

struct entry {
    struct gpu_kernel kernel;
    struct gpu_code code;
    struct pipeline pipeline;
    VkResult result;
    bool is_denied;
    bool is_settled;    // no thread is writing the three above
    struct entry *next; // in its bucket
};

struct pipeline_cache {
    struct gpu_device *device;
    VkPipelineLayout layout;
    pthread_mutex_t lock; // not held while compiling, so that other streams go on
    pthread_cond_t settled;
    struct entry *buckets[BUCKET_COUNT];
    double compile_seconds;
    atomic_bool announced;
};

// The pipelines that one call lacks, shared among compiler threads.
struct backlog {
    struct pipeline_cache *cache;
    struct entry **entries;
    size_t count;
    double started; // less what earlier calls spent compiling
};

struct pipeline_cache *pipeline_cache_create(struct gpu_device *device, struct error *error) {
    struct pipeline_cache *cache = calloc(1, sizeof *cache);
    if (!cache) {
        error_set(error, "out of host memory");
        return NULL;
    }
    const VkPushConstantRange push = {VK_SHADER_STAGE_COMPUTE_BIT, 0, device->caps.limits.push_bytes};
    const VkPipelineLayoutCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                             .pushConstantRangeCount = 1,
                                             .pPushConstantRanges = &push};
    if (!api_succeeded(device->vk.CreatePipelineLayout(device->handle, &info, NULL, &cache->layout),
                       "creating the pipeline layout", error)) {
        free(cache);
        return NULL;
    }
    cache->device = device;
    pthread_mutex_init(&cache->lock, NULL);
    pthread_cond_init(&cache->settled, NULL);
    return cache;
}

void pipeline_cache_destroy(struct pipeline_cache *cache) {
    if (!cache) {
        return;
    }
    struct gpu_device *device = cache->device;
    for (size_t bucket = 0; bucket < BUCKET_COUNT; bucket++) {
        while (cache->buckets[bucket]) {
            struct entry *entry = cache->buckets[bucket];
            cache->buckets[bucket] = entry->next;
            device->vk.DestroyPipeline(device->handle, entry->pipeline.handle, NULL);
            free(entry);
        }
    }
    device->vk.DestroyPipelineLayout(device->handle, cache->layout, NULL);
    pthread_cond_destroy(&cache->settled);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

VkPipelineLayout pipeline_cache_layout(const struct pipeline_cache *cache) {
    return cache->layout;
}

static VkResult create_pipeline(struct pipeline_cache *cache, struct entry *entry, VkShaderModule module) {
    struct gpu_device *device = cache->device;
    const uint32_t subgroup_size = gpu_kernel_subgroup_size(&device->caps, &entry->kernel);
    enum { COMMON = 3 };
    uint32_t values[COMMON + GPU_MAX_CONSTANTS] = {entry->kernel.threads, subgroup_size, device->caps.quirks};
    VkSpecializationMapEntry map[COUNT_OF(values)] = {
        {GPU_CONSTANT_THREADS, 0, 4}, {GPU_CONSTANT_SUBGROUP_SIZE, 4, 4}, {GPU_CONSTANT_QUIRKS, 8, 4}};
    for (uint32_t id = 0; id < GPU_MAX_CONSTANTS; id++) {
        values[COMMON + id] = entry->kernel.constants[id];
        map[COMMON + id] = (VkSpecializationMapEntry){id, 4 * (COMMON + id), 4};
    }
    const VkSpecializationInfo constants = {COUNT_OF(map), map, sizeof values, values};
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo width = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = subgroup_size};
    const VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = device->options.pipeline_statistics ? VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR : 0,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .pNext = device->options.fixed_subgroup_size ? &width : NULL,
                  .flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module,
                  .pName = "main",
                  .pSpecializationInfo = &constants},
        .layout = cache->layout};
    return device->vk.CreateComputePipelines(device->handle, VK_NULL_HANDLE, 1, &info, NULL,
                                             &entry->pipeline.handle);
}

struct compilation {
    struct pipeline_cache *cache;
    struct entry *entry;
};

static void compile(void *compilation) {
    struct pipeline_cache *cache = ((struct compilation *)compilation)->cache;
    struct entry *entry = ((struct compilation *)compilation)->entry;
    struct gpu_device *device = cache->device;
    VkShaderModuleCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO};
    uint32_t *declared = spirv_declare(entry->code, device->options.float_controls, &info.codeSize);
    info.pCode = declared;
    VkShaderModule module = VK_NULL_HANDLE;
    entry->result = declared ? device->vk.CreateShaderModule(device->handle, &info, NULL, &module)
                             : VK_ERROR_OUT_OF_HOST_MEMORY;
    free(declared);
    if (entry->result == VK_SUCCESS) {
        entry->result = create_pipeline(cache, entry, module);
        device->vk.DestroyShaderModule(device->handle, module, NULL);
    }
    if (entry->result == VK_SUCCESS && device->options.pipeline_statistics) {
        entry->pipeline.registers = statistics_count_registers(device, entry->pipeline.handle);
    }
}

static void compile_entry(void *context, size_t index) {
    const struct backlog *backlog = context;
    struct pipeline_cache *cache = backlog->cache;
    if (os_seconds() - backlog->started > QUIET_SECONDS && !atomic_exchange(&cache->announced, true)) {
        log_line(LOG_INFO, "compiling kernels for %s; its driver keeps them for later runs",
                 cache->device->caps.name);
    }
    // Large batches ask last, and their kernels take longest.
    struct entry *entry = backlog->entries[backlog->count - 1 - index];
    entry->pipeline.uses_matrices = spirv_uses_matrices(entry->code);
    if (cache->device->instance->settings.ignores_crashes) {
        compile(&(struct compilation){cache, entry});
        return;
    }
    entry->is_denied = !crash_guard_compile(&cache->device->caps, &entry->kernel, compile,
                                            &(struct compilation){cache, entry});
    entry->result = entry->is_denied ? VK_ERROR_UNKNOWN : entry->result;
}

// Called with the lock held.
static void compile_backlog(struct backlog *backlog) {
    if (backlog->count == 0) {
        return;
    }
    struct pipeline_cache *cache = backlog->cache;
    backlog->started = os_seconds() - cache->compile_seconds;
    pthread_mutex_unlock(&cache->lock);
    const double started = os_seconds();
    parallel_for(backlog->count, compile_entry, backlog);
    log_line(LOG_DEBUG, "compiled %s and %zu other kernels in %.2f s",
             backlog->entries[0]->kernel.shader->name, backlog->count - 1, os_seconds() - started);
    pthread_mutex_lock(&cache->lock);
    cache->compile_seconds = os_seconds() - backlog->started;
    for (size_t i = 0; i < backlog->count; i++) {
        backlog->entries[i]->is_settled = true;
    }
    pthread_cond_broadcast(&cache->settled);
}

static enum gpu_compilation compilation_of(VkResult result) {
    switch (result) {
    case VK_SUCCESS: return GPU_COMPILED;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_DEVICE_LOST: return GPU_INTERRUPTED;
    default: return GPU_REFUSED;
    }
}

// A new entry joins the backlog, and so does one whose compilation was interrupted. NULL when out of memory.
static struct entry *find_or_add(struct backlog *backlog, const struct gpu_launch *launch) {
    const struct gpu_kernel *kernel = &launch->kernel;
    const uint64_t hash = gpu_kernel_hash((uintptr_t)kernel->shader, kernel);
    struct entry **bucket = &backlog->cache->buckets[hash % BUCKET_COUNT];
    for (struct entry *entry = *bucket; entry; entry = entry->next) {
        if (!gpu_kernels_equal(&entry->kernel, kernel)) {
            continue;
        }
        if (entry->is_settled && compilation_of(entry->result) == GPU_INTERRUPTED) {
            entry->is_settled = false;
            backlog->entries[backlog->count++] = entry;
        }
        return entry;
    }
    struct entry *entry = malloc(sizeof *entry);
    if (entry) {
        *entry = (struct entry){.kernel = *kernel,
                                .code = launch_is_indirect(backlog->cache->device, launch)
                                            ? kernel->shader->indirect
                                            : kernel->shader->pushed,
                                .next = *bucket};
        *bucket = entry;
        backlog->entries[backlog->count++] = entry;
    }
    return entry;
}

// Called with the lock held.
static VkResult await_entry(struct pipeline_cache *cache, const struct entry *entry) {
    while (entry && !entry->is_settled) {
        pthread_cond_wait(&cache->settled, &cache->lock);
    }
    return entry ? entry->result : VK_ERROR_OUT_OF_HOST_MEMORY;
}

enum gpu_compilation pipeline_cache_get(struct pipeline_cache *cache, const struct gpu_launch *launches,
                                        size_t count, struct pipeline *pipelines, struct error *error) {
    struct entry **entries = (struct entry **)calloc(2 * count + 1, sizeof *entries);
    if (!entries) {
        error_set(error, "out of host memory");
        return GPU_INTERRUPTED;
    }
    struct backlog backlog = {.cache = cache, .entries = entries + count};
    pthread_mutex_lock(&cache->lock);
    for (size_t i = 0; i < count; i++) {
        entries[i] = find_or_add(&backlog, &launches[i]);
    }
    compile_backlog(&backlog);
    VkResult result = VK_SUCCESS;
    for (size_t i = 0; result == VK_SUCCESS && i < count; i++) {
        result = await_entry(cache, entries[i]);
        if (result != VK_SUCCESS) {
            struct error cause = {0};
            if (entries[i] && entries[i]->is_denied) {
                error_set(&cause, "it crashed the driver's compiler at an earlier start (to try it again, "
                                  "delete the cache's folder scoria/crashes)");
            }
            api_succeeded(result, "compiling", &cause);
            error_set(error, "kernel %s: %s", launches[i].kernel.shader->name, cause.text);
        } else if (pipelines) {
            pipelines[i] = entries[i]->pipeline;
        }
    }
    pthread_mutex_unlock(&cache->lock);
    free((void *)entries);
    return compilation_of(result);
}

enum gpu_compilation gpu_compile(struct gpu_device *device, const struct gpu_launch *launches, size_t count,
                                 struct error *error) {
    return pipeline_cache_get(device->pipelines, launches, count, NULL, error);
}

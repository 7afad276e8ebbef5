// Opening and closing a logical device.
#include "gpu/features.h"
#include "gpu/internal.h"

// The most that AMD's and NVIDIA's GPUs give one thread, and the least that they give a whole workgroup.
#define THREAD_REGISTERS 256
#define WORKGROUP_REGISTERS 65536

const struct gpu_caps *gpu_device_caps(const struct gpu_device *device) {
    return &device->caps;
}

const struct settings *gpu_device_settings(const struct gpu_device *device) {
    return &device->instance->settings;
}

const char *gpu_tier_name(enum gpu_tier tier) {
    return tier == GPU_TIER_COOPMAT ? "coopmat" : "portable";
}

uint32_t gpu_kernel_registers(const struct gpu_caps *caps, const struct gpu_kernel *kernel) {
    const uint32_t subgroup_bytes = caps->limits.subgroup_register_bytes;
    return subgroup_bytes ? subgroup_bytes / 4 / gpu_kernel_subgroup_size(caps, kernel)
                          : (uint32_t)min_u64(THREAD_REGISTERS, WORKGROUP_REGISTERS / kernel->threads);
}

uint32_t gpu_left_tile_registers(const struct gpu_caps *caps) {
    const struct gpu_tile_layout *layout = &caps->tile_layout;
    const uint32_t lanes = layout->parts ? layout->parts * layout->row_lanes : caps->limits.subgroup_size;
    return (uint32_t)divide_up(caps->matrix.m * caps->matrix.k / 2, lanes);
}

bool gpu_kernel_fits(const struct gpu_caps *caps, const struct gpu_kernel *kernel) {
    const struct gpu_limits *limits = &caps->limits;
    const uint32_t size = gpu_kernel_subgroup_size(caps, kernel);
    const bool has_size = size == limits->subgroup_size ||
                          (size == power_of_two_at_least(size) && (limits->subgroup_sizes & size) &&
                           kernel->threads / size <= limits->subgroups);
    return has_size && kernel->threads > 0 && kernel->threads <= limits->threads &&
           kernel->threads % size == 0;
}

static bool create_handle(struct gpu_device *device, struct error *error) {
    const bool matrix = device->caps.tier == GPU_TIER_COOPMAT;
    const char *extensions[4];
    uint32_t extension_count = 0;
    struct features features;
    features_init(&features, matrix, device->options.pipeline_statistics);

#define ENABLE(group, name) features.group.name = VK_TRUE;
    REQUIRED_FEATURES(ENABLE)
    features.v12.shaderFloat16 = device->caps.float16;
    if (matrix) {
        COOPMAT_FEATURES(ENABLE)
        extensions[extension_count++] = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
    }
    if (device->options.pipeline_statistics) {
        ENABLE(statistics, pipelineExecutableInfo)
        extensions[extension_count++] = VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME;
    }
    if (device->options.host_import) {
        extensions[extension_count++] = VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME;
    }
    if (device->options.portability_subset) {
        extensions[extension_count++] = PORTABILITY_SUBSET_EXTENSION;
    }

    const float priority = 1;
    const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = device->queue_family,
                                           .queueCount = 1,
                                           .pQueuePriorities = &priority};
    const VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                     .pNext = &features.core,
                                     .queueCreateInfoCount = 1,
                                     .pQueueCreateInfos = &queue,
                                     .enabledExtensionCount = extension_count,
                                     .ppEnabledExtensionNames = extensions};
    const struct instance_api *vk = &device->instance->vk;
    VkDevice handle = VK_NULL_HANDLE;
    if (!api_succeeded(vk->CreateDevice(device->physical, &info, NULL, &handle), "opening the device",
                       error)) {
        return false;
    }
    device->handle = handle;
    api_load_device(&device->vk, vk->GetDeviceProcAddr, handle);
    return true;
}

static bool open_unlocked(struct gpu_device *device, struct error *error) {
    if (error_is_set(&device->caps.unusable)) {
        return error_set(error, "%s is unusable: %s", device->caps.name, device->caps.unusable.text);
    }
    if (!create_handle(device, error)) {
        return false;
    }
    device->pipelines = pipeline_cache_create(device, error);
    device->queue = device->pipelines ? queue_create(device, error) : NULL;
    if (!device->queue) {
        device_close(device);
        return false;
    }
    return true;
}

bool gpu_device_open(struct gpu_device *device, struct error *error) {
    pthread_mutex_lock(&device->open_lock);
    const bool open = device->handle || open_unlocked(device, error);
    pthread_mutex_unlock(&device->open_lock);
    return open;
}

void device_close(struct gpu_device *device) {
    if (!device->handle) {
        return;
    }
    if (device->queue) {
        gpu_finish(device);
    }
    tables_release(device);
    queue_destroy(device->queue);
    pipeline_cache_destroy(device->pipelines);
    device->vk.DestroyDevice(device->handle, NULL);
    device->queue = NULL;
    device->pipelines = NULL;
    device->handle = VK_NULL_HANDLE;
}

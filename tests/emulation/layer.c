// A Vulkan layer that makes a device pass for the GPU that EMULATED_GPU names. It reports that GPU's
// driver, limits and tile shapes, and gives each pipeline's tiles that GPU's layout.
#include <stdio.h>

#include "base/support.h"
#include "emulation/tiles.h"
#include "gpu/quirks.h"

#include <vulkan/vk_layer.h>

// The layers and drivers below are the same for every instance and device of a test.
static PFN_vkGetInstanceProcAddr next_instance_function;
static PFN_GetPhysicalDeviceProcAddr next_physical_function;
static PFN_vkGetDeviceProcAddr next_device_function;
static PFN_vkGetPhysicalDeviceProperties2 next_properties;
static PFN_vkCreateDevice next_create_device;
static const struct emulated_gpu *gpu;
static bool is_on_lavapipe;

#define NEXT(device, name) ((PFN_vk##name)next_device_function(device, "vk" #name))

static void *find_in_chain(const void *chain, VkStructureType type) {
    VkBaseOutStructure *link = (VkBaseOutStructure *)chain;
    while (link && link->sType != type) {
        link = link->pNext;
    }
    return link;
}

static VkResult create_instance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator,
                                VkInstance *made) {
    gpu = emulated_gpu_named(getenv("EMULATED_GPU"));
    emulation_require(gpu, "EMULATED_GPU names no GPU that is known");
    VkLayerInstanceCreateInfo *link =
        find_in_chain(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
    while (link->function != VK_LAYER_LINK_INFO) {
        link = find_in_chain(link->pNext, link->sType);
    }
    next_instance_function = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    next_physical_function = link->u.pLayerInfo->pfnNextGetPhysicalDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    const VkResult result =
        ((PFN_vkCreateInstance)next_instance_function(NULL, "vkCreateInstance"))(info, allocator, made);
    if (result == VK_SUCCESS) {
        next_properties = (PFN_vkGetPhysicalDeviceProperties2)next_instance_function(
            *made, "vkGetPhysicalDeviceProperties2");
        next_create_device = (PFN_vkCreateDevice)next_instance_function(*made, "vkCreateDevice");
    }
    return result;
}

struct real_device {
    bool has_lanes, is_lavapipe;
};

static struct real_device inspect(VkPhysicalDevice physical) {
    VkPhysicalDeviceVulkan13Properties v13 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
    VkPhysicalDeviceVulkan12Properties v12 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES, &v13};
    next_properties(physical,
                    &(VkPhysicalDeviceProperties2){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v12});
    return (struct real_device){v13.minSubgroupSize <= gpu->lanes && gpu->lanes <= v13.maxSubgroupSize,
                                v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE};
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *made) {
    const struct real_device real = inspect(physical);
    emulation_require(real.has_lanes, "the device lacks the GPU's subgroup size");
    is_on_lavapipe = real.is_lavapipe;
    VkLayerDeviceCreateInfo *link = find_in_chain(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
    while (link->function != VK_LAYER_LINK_INFO) {
        link = find_in_chain(link->pNext, link->sType);
    }
    next_device_function = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    return next_create_device(physical, info, allocator, made);
}

// A device that lacks the subgroup size keeps its name, by which emulated.sh knows.
static void get_properties2(VkPhysicalDevice physical, VkPhysicalDeviceProperties2 *all) {
    next_properties(physical, all);
    const struct real_device real = inspect(physical);
    if (!real.has_lanes) {
        return;
    }
    (void)snprintf(all->properties.deviceName, sizeof all->properties.deviceName, "emulated %s", gpu->name);
    uint32_t *shared_bytes = &all->properties.limits.maxComputeSharedMemorySize;
    // lavapipe allocates whatever a kernel declares.
    *shared_bytes = real.is_lavapipe ? gpu->shared_bytes : min_u64(*shared_bytes, gpu->shared_bytes);

    VkPhysicalDeviceVulkan11Properties *v11 =
        find_in_chain(all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
    VkPhysicalDeviceVulkan12Properties *v12 =
        find_in_chain(all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
    VkPhysicalDeviceVulkan13Properties *v13 =
        find_in_chain(all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES);
    if (v11) {
        v11->subgroupSize = gpu->lanes;
    }
    if (v12) {
        v12->driverID = gpu->driver;
    }
    if (v13) {
        v13->minSubgroupSize = v13->maxSubgroupSize = gpu->lanes;
        v13->maxComputeWorkgroupSubgroups = gpu->subgroups;
        v13->integerDotProduct4x8BitPackedSignedAccelerated = VK_TRUE;
    }
}

static void get_properties(VkPhysicalDevice physical, VkPhysicalDeviceProperties *properties) {
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    get_properties2(physical, &all);
    *properties = all.properties;
}

static VkResult get_shapes(VkPhysicalDevice physical, uint32_t *count,
                           VkCooperativeMatrixPropertiesKHR *listed) {
    (void)physical;
    VkCooperativeMatrixPropertiesKHR shapes[MOST_EMULATED_SHAPES];
    const uint32_t total = emulated_shapes(gpu, shapes);
    *count = listed ? min_u64(*count, total) : total;
    if (listed) {
        memcpy(listed, shapes, *count * sizeof *listed);
    }
    return *count < total ? VK_INCOMPLETE : VK_SUCCESS;
}

// A tile's size is known only with a pipeline's constants, so until then a module is a copy of its code.
static VkResult create_module(VkDevice device, const VkShaderModuleCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkShaderModule *made) {
    (void)device, (void)allocator;
    struct words *shader = malloc(sizeof *shader + info->codeSize);
    if (!shader) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    *shader =
        (struct words){memcpy(shader + 1, info->pCode, info->codeSize), info->codeSize / sizeof(uint32_t)};
    *made = (VkShaderModule)shader;
    return VK_SUCCESS;
}

static void destroy_module(VkDevice device, VkShaderModule module, const VkAllocationCallbacks *allocator) {
    (void)device, (void)allocator;
    free(module);
}

// Scoria takes the driver for another, but must still work round lavapipe's crash. Returns the new data.
static void *with_real_quirks(const VkSpecializationInfo *constants) {
    char *data = malloc(constants->dataSize);
    emulation_require(data, "out of memory");
    memcpy(data, constants->pData, constants->dataSize);
    for (uint32_t i = 0; is_on_lavapipe && i < constants->mapEntryCount; i++) {
        if (constants->pMapEntries[i].constantID == GPU_CONSTANT_QUIRKS) {
            *(uint32_t *)(data + constants->pMapEntries[i].offset) |= QUIRK_PACKING_CRASH;
        }
    }
    return data;
}

static VkResult create_pipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                 const VkComputePipelineCreateInfo *infos,
                                 const VkAllocationCallbacks *allocator, VkPipeline *made) {
    emulation_require(count == 1 && infos->stage.module && infos->stage.pSpecializationInfo,
                      "pipelines must come one at a time, with a module and constants");
    VkComputePipelineCreateInfo info = *infos;
    VkSpecializationInfo constants = *info.stage.pSpecializationInfo;
    constants.pData = with_real_quirks(&constants);
    info.stage.pSpecializationInfo = &constants;

    const struct words code = emulate_tiles(gpu, *(const struct words *)info.stage.module, &constants);
    const VkShaderModuleCreateInfo module = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                             .codeSize = code.count * sizeof *code.data, .pCode = code.data};
    VkResult result = NEXT(device, CreateShaderModule)(device, &module, allocator, &info.stage.module);
    if (result == VK_SUCCESS) {
        result = NEXT(device, CreateComputePipelines)(device, cache, 1, &info, allocator, made);
        NEXT(device, DestroyShaderModule)(device, info.stage.module, allocator);
    }
    free(code.data);
    free((void *)constants.pData);
    return result;
}

static PFN_vkVoidFunction own_function(const char *name);

static PFN_vkVoidFunction device_function(VkDevice device, const char *name) {
    return own_function(name) ? own_function(name) : next_device_function(device, name);
}

static PFN_vkVoidFunction instance_function(VkInstance instance, const char *name) {
    return own_function(name) || !next_instance_function ? own_function(name)
                                                         : next_instance_function(instance, name);
}

// A loader that predates cooperative matrices asks for their query this way.
static PFN_vkVoidFunction physical_function(VkInstance instance, const char *name) {
    return strcmp(name, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR") == 0
               ? (PFN_vkVoidFunction)get_shapes
               : next_physical_function(instance, name);
}

static PFN_vkVoidFunction own_function(const char *name) {
    static const struct {
        const char *name;
        PFN_vkVoidFunction function;
    } functions[] = {
        {"vkGetInstanceProcAddr", (PFN_vkVoidFunction)instance_function},
        {"vkGetDeviceProcAddr", (PFN_vkVoidFunction)device_function},
        {"vkCreateInstance", (PFN_vkVoidFunction)create_instance},
        {"vkCreateDevice", (PFN_vkVoidFunction)create_device},
        {"vkGetPhysicalDeviceProperties", (PFN_vkVoidFunction)get_properties},
        {"vkGetPhysicalDeviceProperties2", (PFN_vkVoidFunction)get_properties2},
        {"vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR", (PFN_vkVoidFunction)get_shapes},
        {"vkCreateShaderModule", (PFN_vkVoidFunction)create_module},
        {"vkDestroyShaderModule", (PFN_vkVoidFunction)destroy_module},
        {"vkCreateComputePipelines", (PFN_vkVoidFunction)create_pipelines},
    };
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (strcmp(functions[i].name, name) == 0) {
            return functions[i].function;
        }
    }
    return NULL;
}

VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *pVersionStruct) {
    pVersionStruct->loaderLayerInterfaceVersion = 2;
    pVersionStruct->pfnGetInstanceProcAddr = instance_function;
    pVersionStruct->pfnGetDeviceProcAddr = device_function;
    pVersionStruct->pfnGetPhysicalDeviceProcAddr = physical_function;
    return VK_SUCCESS;
}

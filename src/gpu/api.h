// The Vulkan functions that Scoria calls, in tables: the plug-in links to no loader and has no global
// function pointers, so it can share a process with another Vulkan backend.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "base/error.h"

// clang-format off
#define INSTANCE_FUNCTIONS(X) \
    X(CreateDevice) X(DestroyInstance) X(EnumerateDeviceExtensionProperties) X(EnumeratePhysicalDevices) \
    X(GetDeviceProcAddr) X(GetPhysicalDeviceCooperativeMatrixPropertiesKHR) X(GetPhysicalDeviceFeatures2) \
    X(GetPhysicalDeviceMemoryProperties2) X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) \
    X(GetPhysicalDeviceQueueFamilyProperties)

#define DEVICE_FUNCTIONS(X) \
    X(AllocateCommandBuffers) X(AllocateMemory) X(BeginCommandBuffer) X(BindBufferMemory) X(CmdBindPipeline) \
    X(CmdCopyBuffer) X(CmdDispatch) X(CmdFillBuffer) X(CmdPipelineBarrier) X(CmdPushConstants) \
    X(CmdResetQueryPool) X(CmdSetEvent) X(CmdUpdateBuffer) X(CmdWriteTimestamp) X(CreateBuffer) \
    X(CreateCommandPool) X(CreateComputePipelines) X(CreateEvent) X(CreatePipelineLayout) X(CreateQueryPool) \
    X(CreateSemaphore) X(CreateShaderModule) X(DestroyBuffer) X(DestroyCommandPool) X(DestroyDevice) \
    X(DestroyEvent) X(DestroyPipeline) X(DestroyPipelineLayout) X(DestroyQueryPool) X(DestroySemaphore) \
    X(DestroyShaderModule) X(EndCommandBuffer) X(FreeMemory) X(GetBufferDeviceAddress) \
    X(GetBufferMemoryRequirements) X(GetDeviceQueue) X(GetEventStatus) X(GetMemoryHostPointerPropertiesEXT) \
    X(GetPipelineExecutableStatisticsKHR) X(GetQueryPoolResults) X(GetSemaphoreCounterValue) X(MapMemory) \
    X(QueueSubmit) X(ResetEvent) X(SignalSemaphore) X(WaitSemaphores)
// clang-format on

#define FUNCTION_FIELD(name) PFN_vk##name name;
struct instance_api {
    INSTANCE_FUNCTIONS(FUNCTION_FIELD)
};
struct device_api {
    DEVICE_FUNCTIONS(FUNCTION_FIELD)
};

void api_load_instance(struct instance_api *api, PFN_vkGetInstanceProcAddr lookup, VkInstance instance);
void api_load_device(struct device_api *api, PFN_vkGetDeviceProcAddr lookup, VkDevice device);

// Only the beta header has this name. A device that lists the extension must have it enabled.
#define PORTABILITY_SUBSET_EXTENSION "VK_KHR_portability_subset"

bool api_lists_extension(const VkExtensionProperties *list, uint32_t count, const char *name);

// On failure, sets "ACTION failed: CAUSE".
bool api_succeeded(VkResult result, const char *action, struct error *error);

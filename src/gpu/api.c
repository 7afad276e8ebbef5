#include "gpu/api.h"

#define LOAD(name) api->name = (PFN_vk##name)lookup(handle, "vk" #name);

void api_load_instance(struct instance_api *api, PFN_vkGetInstanceProcAddr lookup, VkInstance instance) {
    VkInstance handle = instance;
    INSTANCE_FUNCTIONS(LOAD)
}

void api_load_device(struct device_api *api, PFN_vkGetDeviceProcAddr lookup, VkDevice device) {
    VkDevice handle = device;
    DEVICE_FUNCTIONS(LOAD)
}

bool api_lists_extension(const VkExtensionProperties *list, uint32_t count, const char *name) {
    for (uint32_t i = 0; i < count; i++) {
        if (strcmp(list[i].extensionName, name) == 0) {
            return true;
        }
    }
    return false;
}

static const char *describe(VkResult result) {
    switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY: return "out of host memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "out of device memory";
    case VK_ERROR_INITIALIZATION_FAILED: return "the driver did not initialise";
    case VK_ERROR_DEVICE_LOST: return "the device was lost";
    case VK_ERROR_INCOMPATIBLE_DRIVER: return "no Vulkan driver is installed";
    case VK_ERROR_LAYER_NOT_PRESENT: return "a requested layer is not installed";
    case VK_ERROR_TOO_MANY_OBJECTS: return "too many objects";
    default: return "the driver reported an error";
    }
}

bool api_succeeded(VkResult result, const char *action, struct error *error) {
    return result >= VK_SUCCESS ||
           error_set(error, "%s failed: %s (VkResult %d)", action, describe(result), (int)result);
}

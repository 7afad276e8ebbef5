// Breaks one rule of Vulkan that drivers ignore and the validation layers report.
#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "base/os.h"

int main(void) {
    struct error error = {0};
    PFN_vkGetInstanceProcAddr find = (PFN_vkGetInstanceProcAddr)os_vulkan_entry_point(&error);
    if (!find) {
        return EXIT_FAILURE;
    }
    const VkApplicationInfo wrong_type = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO};
    const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                       .pApplicationInfo = &wrong_type};
    VkInstance instance = VK_NULL_HANDLE;
    return ((PFN_vkCreateInstance)find(NULL, "vkCreateInstance"))(&info, NULL, &instance) != VK_SUCCESS;
}

// The Vulkan instance, and the choice among its devices.
#include <string.h>

#include "base/os.h"
#include "gpu/internal.h"

#define MAX_PHYSICAL_DEVICES 64
#define MAX_INSTANCE_EXTENSIONS 128

// Without this extension the loader hides the drivers that are layered on another API, such as MoltenVK.
static bool can_list_layered_drivers(PFN_vkGetInstanceProcAddr lookup) {
    const PFN_vkEnumerateInstanceExtensionProperties enumerate =
        (PFN_vkEnumerateInstanceExtensionProperties)lookup(NULL, "vkEnumerateInstanceExtensionProperties");
    VkExtensionProperties list[MAX_INSTANCE_EXTENSIONS];
    uint32_t count = COUNT_OF(list);
    return enumerate(NULL, &count, list) >= VK_SUCCESS &&
           api_lists_extension(list, count, VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME);
}

static bool create_handle(struct gpu_instance *instance, struct error *error) {
    const PFN_vkGetInstanceProcAddr lookup = (PFN_vkGetInstanceProcAddr)os_vulkan_entry_point(error);
    if (!lookup) {
        return false;
    }
    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .pEngineName = "Scoria",
                                           .apiVersion = VK_API_VERSION_1_3};
    const bool layered = can_list_layered_drivers(lookup);
    const VkInstanceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .flags = layered ? VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR : 0,
        .pApplicationInfo = &application,
        .enabledExtensionCount = layered,
        .ppEnabledExtensionNames = &(const char *){VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME}};
    const PFN_vkCreateInstance create = (PFN_vkCreateInstance)lookup(NULL, "vkCreateInstance");
    VkInstance handle = VK_NULL_HANDLE;
    if (!api_succeeded(create(&info, NULL, &handle), "starting Vulkan", error)) {
        return false;
    }
    instance->handle = handle;
    api_load_instance(&instance->vk, lookup, handle);
    return true;
}

static struct gpu_device *add_device(struct gpu_instance *instance, VkPhysicalDevice physical) {
    struct gpu_device *device = &instance->devices[instance->logical_count++];
    device->instance = instance;
    device->physical = physical;
    pthread_mutex_init(&device->open_lock, NULL);
    device_inspect(device);
    return device;
}

// An index that comes again gets a logical device of its own, which shares nothing with the first.
static void find_listed(struct gpu_instance *instance) {
    const unsigned *indices = instance->settings.listed_devices;
    for (size_t i = 0; i < instance->settings.listed_device_count && indices[i] < instance->device_count;
         i++) {
        struct gpu_device *device = &instance->devices[indices[i]];
        size_t first = 0;
        while (indices[first] != indices[i]) {
            first++;
        }
        instance->listed[i] = first == i ? device : add_device(instance, device->physical);
    }
}

static bool list_devices(struct gpu_instance *instance, struct error *error) {
    VkPhysicalDevice physical[MAX_PHYSICAL_DEVICES];
    uint32_t count = MAX_PHYSICAL_DEVICES;
    if (!api_succeeded(instance->vk.EnumeratePhysicalDevices(instance->handle, &count, physical),
                       "listing Vulkan devices", error)) {
        return false;
    }
    instance->devices = calloc(count + SETTINGS_MAX_DEVICES, sizeof *instance->devices);
    if (!instance->devices) {
        return error_set(error, "out of host memory");
    }
    instance->device_count = count;
    for (uint32_t i = 0; i < count; i++) {
        add_device(instance, physical[i]);
    }
    find_listed(instance);
    return true;
}

struct gpu_instance *gpu_instance_create(const struct settings *settings, struct error *error) {
    struct gpu_instance *instance = calloc(1, sizeof *instance);
    if (!instance) {
        error_set(error, "out of host memory");
        return NULL;
    }
    instance->settings = *settings;
    if (!create_handle(instance, error) || !list_devices(instance, error)) {
        gpu_instance_destroy(instance);
        return NULL;
    }
    return instance;
}

void gpu_instance_destroy(struct gpu_instance *instance) {
    if (!instance) {
        return;
    }
    for (size_t i = 0; i < instance->logical_count; i++) {
        outbox_close(&instance->devices[i]);
    }
    for (size_t i = 0; i < instance->logical_count; i++) {
        device_close(&instance->devices[i]);
        pthread_mutex_destroy(&instance->devices[i].open_lock);
    }
    if (instance->handle) {
        instance->vk.DestroyInstance(instance->handle, NULL);
    }
    free(instance->devices);
    free(instance);
}

size_t gpu_instance_device_count(const struct gpu_instance *instance) {
    return instance->device_count;
}

struct gpu_device *gpu_instance_device(const struct gpu_instance *instance, size_t index) {
    return &instance->devices[index];
}

static size_t select_listed(const struct gpu_instance *instance, struct gpu_device **selected,
                            struct error *error) {
    const struct settings *settings = &instance->settings;
    for (size_t i = 0; i < settings->listed_device_count; i++) {
        const unsigned index = settings->listed_devices[i];
        if (index >= instance->device_count) {
            return error_set(error, "SCORIA_DEVICES names device %u, but Vulkan lists only %zu", index,
                             instance->device_count);
        }
        selected[i] = instance->listed[i];
        const struct gpu_caps *caps = &selected[i]->caps;
        if (error_is_set(&caps->unusable)) {
            return error_set(error, "%s is unusable: %s", caps->name, caps->unusable.text);
        }
    }
    return settings->listed_device_count;
}

// One card can be listed once for each installed driver.
static bool is_selected_card(struct gpu_device *const *selected, size_t count, const struct gpu_caps *caps) {
    for (size_t i = 0; i < count; i++) {
        if (caps->pci_address[0] && strcmp(selected[i]->caps.pci_address, caps->pci_address) == 0) {
            return true;
        }
    }
    return false;
}

size_t gpu_instance_select(const struct gpu_instance *instance,
                           struct gpu_device *selected[SETTINGS_MAX_DEVICES], struct error *error) {
    const enum device_choice choice = instance->settings.device_choice;
    if (choice == DEVICES_LISTED) {
        return select_listed(instance, selected, error);
    }
    struct error reason = {0};
    size_t count = 0;
    bool passed_over_software = false;
    for (size_t i = 0; i < instance->device_count && count < SETTINGS_MAX_DEVICES; i++) {
        const struct gpu_caps *caps = &instance->devices[i].caps;
        const bool software = caps->kind == GPU_SOFTWARE;
        if (choice != DEVICES_ALL && software != (choice == DEVICES_SOFTWARE)) {
            passed_over_software |= software;
        } else if (error_is_set(&caps->unusable)) {
            error_set(&reason, "%s is unusable: %s", caps->name, caps->unusable.text);
        } else if (!is_selected_card(selected, count, caps)) {
            selected[count++] = &instance->devices[i];
        }
    }
    if (count == 0) {
        error_set(&reason, "Vulkan lists no %s%s", choice == DEVICES_SOFTWARE ? "software device" : "GPU",
                  passed_over_software ? ", only a slow software device (SCORIA_DEVICES=software uses it)"
                                       : "");
        error_set(error, "%s", reason.text);
    }
    return count;
}

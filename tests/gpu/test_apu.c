// The plug-in on an integrated GPU whose RAM is split into two heaps, as RADV splits an APU's. The real
// device stands behind it: both memory types are one of its own that the host can map.
#include "ggml-alloc.h"
#include "gpu/api.h"
#include "support/rig.h"
#include "support/test.h"

#define TOTAL_BYTES (3072 * MIB)
#define TENSOR_BYTES (24 * MIB)
#define MAPPED (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)

static struct instance_api real_instance;
static struct device_api real_device;
static uint32_t real_type;

static void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties *properties) {
    real_instance.GetPhysicalDeviceProperties(device, properties);
    properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
}

static void get_memory(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties2 *all) {
    real_instance.GetPhysicalDeviceMemoryProperties2(device, all);
    while ((all->memoryProperties.memoryTypes[real_type].propertyFlags & MAPPED) != MAPPED) {
        real_type++;
    }
    all->memoryProperties = (VkPhysicalDeviceMemoryProperties){
        .memoryTypeCount = 2,
        .memoryTypes = {{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 1}, {MAPPED, 0}},
        .memoryHeapCount = 2,
        .memoryHeaps = {{TOTAL_BYTES / 3}, {TOTAL_BYTES / 3 * 2, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}}};
    VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget = all->pNext;
    for (size_t heap = 0; budget && heap < 2; heap++) {
        budget->heapBudget[heap] = all->memoryProperties.memoryHeaps[heap].size;
        budget->heapUsage[heap] = 0;
    }
}

static void get_requirements(VkDevice device, VkBuffer buffer, VkMemoryRequirements *requirements) {
    real_device.GetBufferMemoryRequirements(device, buffer, requirements);
    requirements->memoryTypeBits = 3;
}

static VkResult allocate(VkDevice device, const VkMemoryAllocateInfo *info,
                         const VkAllocationCallbacks *allocator, VkDeviceMemory *memory) {
    VkMemoryAllocateInfo changed = *info;
    changed.memoryTypeIndex = real_type;
    return real_device.AllocateMemory(device, &changed, allocator, memory);
}

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's --wrap fixes these names
void __real_api_load_instance(struct instance_api *api, PFN_vkGetInstanceProcAddr lookup,
                              VkInstance instance);
void __real_api_load_device(struct device_api *api, PFN_vkGetDeviceProcAddr lookup, VkDevice device);

void __wrap_api_load_instance(struct instance_api *api, PFN_vkGetInstanceProcAddr lookup,
                              VkInstance instance) {
    __real_api_load_instance(api, lookup, instance);
    real_instance = *api;
    api->GetPhysicalDeviceProperties = get_properties;
    api->GetPhysicalDeviceMemoryProperties2 = get_memory;
}

void __wrap_api_load_device(struct device_api *api, PFN_vkGetDeviceProcAddr lookup, VkDevice device) {
    __real_api_load_device(api, lookup, device);
    real_device = *api;
    api->GetBufferMemoryRequirements = get_requirements;
    api->AllocateMemory = allocate;
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)

static ggml_backend_buffer_t load_weights(ggml_backend_buffer_type_t type, size_t bytes) {
    struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = MIB, .no_alloc = true});
    for (size_t i = 0; i < bytes / TENSOR_BYTES; i++) {
        ggml_new_tensor_1d(context, GGML_TYPE_I8, TENSOR_BYTES);
    }
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors_from_buft(context, type);
    ggml_free(context);
    return buffer;
}

static void weights_fill_the_memory_that_is_reported_free(void **state) {
    (void)state;
    struct rig rig;
    rig_open(&rig);
    size_t free_bytes = 0, total_bytes = 0;
    ggml_backend_dev_memory(&rig.device.ggml, &free_bytes, &total_bytes);
    assert_int_equal(total_bytes, TOTAL_BYTES);
    assert_true(free_bytes >= TOTAL_BYTES / 5 * 4);

    // --fit asks while a stream is alive, and must be told as much as without one.
    size_t free_without_stream = 0;
    ggml_backend_free(rig.backend);
    ggml_backend_dev_memory(&rig.device.ggml, &free_without_stream, &total_bytes);
    assert_uint_in_range(free_without_stream - free_bytes, 0, 2 * GPU_BUFFER_ALIGNMENT); // the arena's slack
    rig.backend = ggml_backend_dev_init(&rig.device.ggml, NULL);

    // llama.cpp counts those that stay on the CPU against the system's RAM alone.
    ggml_backend_buffer_t on_cpu =
        load_weights(ggml_backend_dev_host_buffer_type(&rig.device.ggml), TOTAL_BYTES / 4);
    ggml_backend_buffer_t on_device =
        load_weights(ggml_backend_dev_buffer_type(&rig.device.ggml), free_bytes);
    assert_true(on_cpu && on_device);
    ggml_backend_buffer_free(on_cpu);
    ggml_backend_buffer_free(on_device);
    rig_close(&rig);
}

static void the_model_is_not_mapped_as_well(void **state) {
    (void)state;
    struct rig rig;
    rig_find_device(&rig);
    struct ggml_backend_dev_props properties;
    ggml_backend_dev_get_props(&rig.device.ggml, &properties);
    assert_int_equal(properties.type, GGML_BACKEND_DEVICE_TYPE_IGPU);
    assert_false(properties.caps.mmap_support);
    rig_close(&rig);
}

int main(void) {
    setenv("SCORIA_DEVICES", "all", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_fill_the_memory_that_is_reported_free),
        cmocka_unit_test(the_model_is_not_mapped_as_well),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

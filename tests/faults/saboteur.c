#include "faults/saboteur.h"

#include <stdatomic.h>

#include "gpu/api.h"

static atomic_long countdowns[2], live_blocks; // a call fails when it takes its countdown from 1 to 0
static enum victim armed;
static struct device_api real;

void saboteur_arm(enum victim victim, long spared) {
    armed = victim;
    countdowns[victim] = spared + 1;
}

bool saboteur_disarm(void) {
    return atomic_exchange(&countdowns[armed], 0) <= 0;
}

long saboteur_live_blocks(void) {
    return live_blocks;
}

static bool strikes(enum victim victim) {
    return countdowns[victim]-- == 1;
}

// X(name, failure, parameters, arguments). A wait is not among them: the device would still be at work.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists
// clang-format off
#define CREATOR(X, name, Info, Handle) \
    X(name, VK_ERROR_OUT_OF_DEVICE_MEMORY, \
      (VkDevice device, const Info *info, const VkAllocationCallbacks *allocator, Handle *made), \
      (device, info, allocator, made))
#define FALLIBLE(X) \
    CREATOR(X, AllocateMemory, VkMemoryAllocateInfo, VkDeviceMemory) \
    CREATOR(X, CreateBuffer, VkBufferCreateInfo, VkBuffer) \
    CREATOR(X, CreateCommandPool, VkCommandPoolCreateInfo, VkCommandPool) \
    CREATOR(X, CreatePipelineLayout, VkPipelineLayoutCreateInfo, VkPipelineLayout) \
    CREATOR(X, CreateQueryPool, VkQueryPoolCreateInfo, VkQueryPool) \
    CREATOR(X, CreateSemaphore, VkSemaphoreCreateInfo, VkSemaphore) \
    CREATOR(X, CreateShaderModule, VkShaderModuleCreateInfo, VkShaderModule) \
    X(AllocateCommandBuffers, VK_ERROR_OUT_OF_DEVICE_MEMORY, \
      (VkDevice device, const VkCommandBufferAllocateInfo *info, VkCommandBuffer *made), (device, info, made)) \
    X(BeginCommandBuffer, VK_ERROR_OUT_OF_DEVICE_MEMORY, \
      (VkCommandBuffer commands, const VkCommandBufferBeginInfo *info), (commands, info)) \
    X(EndCommandBuffer, VK_ERROR_OUT_OF_DEVICE_MEMORY, (VkCommandBuffer commands), (commands)) \
    X(BindBufferMemory, VK_ERROR_OUT_OF_DEVICE_MEMORY, \
      (VkDevice device, VkBuffer buffer, VkDeviceMemory memory, VkDeviceSize at), (device, buffer, memory, at)) \
    X(MapMemory, VK_ERROR_OUT_OF_HOST_MEMORY, \
      (VkDevice device, VkDeviceMemory memory, VkDeviceSize at, VkDeviceSize bytes, VkFlags flags, void **data), \
      (device, memory, at, bytes, flags, data)) \
    X(CreateComputePipelines, VK_ERROR_OUT_OF_HOST_MEMORY, \
      (VkDevice device, VkPipelineCache cache, uint32_t count, const VkComputePipelineCreateInfo *infos, \
       const VkAllocationCallbacks *allocator, VkPipeline *made), (device, cache, count, infos, allocator, made)) \
    X(QueueSubmit, VK_ERROR_DEVICE_LOST, \
      (VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence), (queue, count, infos, fence))
// clang-format on

#define DEFINE(name, failure, parameters, arguments)                   \
    static VkResult fallible_##name parameters {                       \
        return strikes(VICTIM_VULKAN) ? failure : real.name arguments; \
    }
FALLIBLE(DEFINE)
// NOLINTEND(bugprone-macro-parentheses)

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's --wrap fixes these names
void __real_api_load_device(struct device_api *api, PFN_vkGetDeviceProcAddr lookup, VkDevice device);
void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes);
void *__real_realloc(void *block, size_t bytes);
void __real_free(void *block);

void __wrap_api_load_device(struct device_api *api, PFN_vkGetDeviceProcAddr lookup, VkDevice device) {
    __real_api_load_device(api, lookup, device);
    real = *api;
#define REPLACE(name, failure, parameters, arguments) api->name = fallible_##name;
    FALLIBLE(REPLACE)
}

static void *counted(void *block) {
    live_blocks += block != NULL;
    return block;
}

void *__wrap_malloc(size_t bytes) {
    return strikes(VICTIM_ALLOCATOR) ? NULL : counted(__real_malloc(bytes));
}

void *__wrap_calloc(size_t count, size_t bytes) {
    return strikes(VICTIM_ALLOCATOR) ? NULL : counted(__real_calloc(count, bytes));
}

void *__wrap_realloc(void *block, size_t bytes) {
    if (!block) {
        return __wrap_malloc(bytes);
    }
    return strikes(VICTIM_ALLOCATOR) ? NULL : __real_realloc(block, bytes);
}

void __wrap_free(void *block) {
    live_blocks -= block != NULL;
    __real_free(block);
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)

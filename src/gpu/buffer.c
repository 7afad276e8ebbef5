#include "gpu/heaps.h"
#include "gpu/internal.h"

void gpu_device_memory(struct gpu_device *device, uint64_t *free_bytes, uint64_t *total_bytes) {
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    if (device->options.memory_budget) {
        VkPhysicalDeviceMemoryProperties2 memory = {
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, .pNext = &budget};
        device->instance->vk.GetPhysicalDeviceMemoryProperties2(device->physical, &memory);
    }
    uint64_t available[VK_MAX_MEMORY_HEAPS] = {0};
    for (uint32_t heap = 0; heap < device->memory.memoryHeapCount; heap++) {
        const uint64_t limit =
            device->options.memory_budget ? budget.heapBudget[heap] : device->memory.memoryHeaps[heap].size;
        const uint64_t used = max_u64(budget.heapUsage[heap], device->heap_bytes_used[heap]);
        available[heap] = limit - min_u64(used, limit);
    }
    heaps_measure(&device->memory, device->caps.kind, available, free_bytes, total_bytes);
    const uint64_t limit = device->instance->settings.memory_limit;
    if (limit) {
        *free_bytes = min_u64(*free_bytes, limit - min_u64(device->device_bytes_used, limit));
        *total_bytes = min_u64(*total_bytes, limit);
    }
}

static VkResult allocate_memory(struct gpu_buffer *buffer, enum gpu_memory_role role) {
    struct gpu_device *device = buffer->device;
    VkMemoryRequirements needs;
    device->vk.GetBufferMemoryRequirements(device->handle, buffer->handle, &needs);
    uint32_t types[VK_MAX_MEMORY_TYPES];
    const uint32_t count =
        heaps_rank_types(&device->memory, device->caps.kind, role, needs.memoryTypeBits, types);

    VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
    for (uint32_t i = 0; i < count && result != VK_SUCCESS; i++) {
        const uint32_t heap = device->memory.memoryTypes[types[i]].heapIndex;
        // Some drivers would rather page than refuse.
        if (device->heap_bytes_used[heap] + needs.size > device->memory.memoryHeaps[heap].size) {
            continue;
        }
        const VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                                 .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
        const VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                           .pNext = &flags,
                                           .allocationSize = needs.size,
                                           .memoryTypeIndex = types[i]};
        VkDeviceMemory memory = VK_NULL_HANDLE;
        result = device->vk.AllocateMemory(device->handle, &info, NULL, &memory);
        if (result == VK_SUCCESS) {
            buffer->memory = memory;
            buffer->heap = heap;
            buffer->allocated_bytes = needs.size;
            device->heap_bytes_used[heap] += needs.size;
        }
    }
    return result;
}

// A driver that runs out of address space may report success, with what mmap returned as the address.
static bool is_real_address(uint64_t address, uint64_t bytes) {
    return address != 0 && address <= UINT64_MAX - bytes - GPU_BUFFER_SLACK_BYTES;
}

// Drivers promise less alignment than kernels want, so the usable part starts a little way in.
static VkResult find_start(struct gpu_buffer *buffer, enum gpu_memory_role role, uint64_t bytes) {
    const VkBufferDeviceAddressInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                            .buffer = buffer->handle};
    const uint64_t address = buffer->device->vk.GetBufferDeviceAddress(buffer->device->handle, &info);
    if (!is_real_address(address, bytes) ||
        (role == GPU_MEMORY_HOST && !is_real_address((uintptr_t)buffer->mapping, bytes))) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    buffer->range = (struct range){round_up(address, GPU_BUFFER_ALIGNMENT), bytes};
    buffer->start = buffer->range.address - address;
    if (buffer->mapping) {
        buffer->mapping = (uint8_t *)buffer->mapping + buffer->start;
    }
    return VK_SUCCESS;
}

static VkResult create_objects(struct gpu_buffer *buffer, enum gpu_memory_role role, uint64_t bytes) {
    struct gpu_device *device = buffer->device;
    const VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = bytes + GPU_BUFFER_SLACK_BYTES,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
    VkBuffer handle = VK_NULL_HANDLE;
    VkResult result = device->vk.CreateBuffer(device->handle, &info, NULL, &handle);
    if (result == VK_SUCCESS) {
        buffer->handle = handle;
        result = allocate_memory(buffer, role);
    }
    if (result == VK_SUCCESS) {
        result = device->vk.BindBufferMemory(device->handle, handle, buffer->memory, 0);
    }
    if (result == VK_SUCCESS && role == GPU_MEMORY_HOST) {
        result = device->vk.MapMemory(device->handle, buffer->memory, 0, VK_WHOLE_SIZE, 0, &buffer->mapping);
    }
    return result == VK_SUCCESS ? find_start(buffer, role, bytes) : result;
}

static bool count_against_limit(struct gpu_buffer *buffer, uint64_t bytes, struct error *error) {
    const uint64_t limit = buffer->device->instance->settings.memory_limit;
    const uint64_t used = buffer->device->device_bytes_used += bytes;
    buffer->counted_bytes = bytes;
    return !limit || !bytes || used <= limit ||
           error_set(error, "out of device memory: SCORIA_MEMORY_LIMIT is %.0f MiB, and %.0f MiB are in use",
                     (double)limit / (double)MIB, (double)(used - bytes) / (double)MIB);
}

struct gpu_buffer *gpu_buffer_create(struct gpu_device *device, enum gpu_memory_role role, uint64_t bytes,
                                     struct error *error) {
    const char *place = role == GPU_MEMORY_HOST ? "pinned host" : "device";
    const double mebibytes = (double)bytes / (double)MIB;
    if (bytes > device->caps.limits.allocation_bytes) {
        error_set(error, "%.0f MiB of %s memory is more than the %.0f MiB that %s allocates at once",
                  mebibytes, place, (double)device->caps.limits.allocation_bytes / (double)MIB,
                  device->caps.name);
        return NULL;
    }
    struct gpu_buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer) {
        error_set(error, "out of host memory");
        return NULL;
    }
    buffer->device = device;
    struct error cause = {0};
    if (!count_against_limit(buffer, role == GPU_MEMORY_DEVICE ? bytes : 0, &cause) ||
        !api_succeeded(create_objects(buffer, role, bytes), "the allocation", &cause)) {
        error_set(error, "%.1f MiB of %s memory on %s: %s", mebibytes, place, device->caps.name, cause.text);
        buffer_release(buffer);
        return NULL;
    }
    return buffer;
}

static bool import_memory(struct gpu_buffer *buffer) {
    struct gpu_device *device = buffer->device;
    const VkImportMemoryHostPointerInfoEXT import = {
        .sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
        .handleType = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT,
        .pHostPointer = buffer->mapping};
    VkMemoryHostPointerPropertiesEXT allowed = {.sType =
                                                    VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
    VkMemoryRequirements needs;
    device->vk.GetBufferMemoryRequirements(device->handle, buffer->handle, &needs);
    uint32_t types[VK_MAX_MEMORY_TYPES];
    if (needs.size > buffer->range.bytes ||
        device->vk.GetMemoryHostPointerPropertiesEXT(device->handle, import.handleType, buffer->mapping,
                                                     &allowed) != VK_SUCCESS ||
        !heaps_rank_types(&device->memory, device->caps.kind, GPU_MEMORY_HOST,
                          needs.memoryTypeBits & allowed.memoryTypeBits, types)) {
        return false;
    }
    const VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                       .pNext = &import,
                                       .allocationSize = buffer->range.bytes,
                                       .memoryTypeIndex = types[0]};
    VkDeviceMemory memory = VK_NULL_HANDLE;
    if (device->vk.AllocateMemory(device->handle, &info, NULL, &memory) != VK_SUCCESS) {
        return false;
    }
    buffer->memory = memory;
    return device->vk.BindBufferMemory(device->handle, buffer->handle, memory, 0) == VK_SUCCESS;
}

// The range only tells transfers apart, so the host's address will do for it.
struct gpu_buffer *buffer_import(struct gpu_device *device, void *memory, uint64_t bytes) {
    struct gpu_buffer *buffer = device->options.host_import ? malloc(sizeof *buffer) : NULL;
    if (!buffer) {
        return NULL;
    }
    *buffer = (struct gpu_buffer){device, .range = {(uintptr_t)memory, bytes}, .mapping = memory};
    const VkExternalMemoryBufferCreateInfo external = {
        .sType = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO,
        .handleTypes = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT};
    const VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                     .pNext = &external,
                                     .size = bytes,
                                     .usage =
                                         VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkBuffer handle = VK_NULL_HANDLE;
    if (device->vk.CreateBuffer(device->handle, &info, NULL, &handle) == VK_SUCCESS) {
        buffer->handle = handle;
        if (import_memory(buffer)) {
            return buffer;
        }
    }
    buffer_release(buffer);
    return NULL;
}

void buffer_release(struct gpu_buffer *buffer) {
    if (!buffer) {
        return;
    }
    struct gpu_device *device = buffer->device;
    device->vk.DestroyBuffer(device->handle, buffer->handle, NULL);
    device->vk.FreeMemory(device->handle, buffer->memory, NULL);
    device->heap_bytes_used[buffer->heap] -= buffer->allocated_bytes;
    device->device_bytes_used -= buffer->counted_bytes;
    free(buffer);
}

void gpu_buffer_destroy(struct gpu_buffer *buffer) {
    if (buffer) {
        // Before the wait, so that no other thread's program reads back from the buffer after it.
        buffer->device->buffers_released++;
        gpu_finish(buffer->device);
        buffer_release(buffer);
    }
}

struct range gpu_buffer_range(const struct gpu_buffer *buffer) {
    return buffer->range;
}

void *gpu_buffer_mapping(const struct gpu_buffer *buffer) {
    return buffer->mapping;
}

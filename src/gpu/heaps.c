#include "gpu/heaps.h"

#define LOCAL VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
#define VISIBLE VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT
#define COHERENT VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
#define CACHED VK_MEMORY_PROPERTY_HOST_CACHED_BIT
#define BEST_SCORE 4

static uint32_t largest_local_heap(const VkPhysicalDeviceMemoryProperties *memory) {
    uint32_t largest = 0;
    uint64_t largest_bytes = 0;
    for (uint32_t heap = 0; heap < memory->memoryHeapCount; heap++) {
        const VkMemoryHeap *candidate = &memory->memoryHeaps[heap];
        if (candidate->flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT && candidate->size > largest_bytes) {
            largest = heap;
            largest_bytes = candidate->size;
        }
    }
    return largest;
}

// 0 for a type that does not suit the role.
static int score(const VkPhysicalDeviceMemoryProperties *memory, enum gpu_kind kind,
                 enum gpu_memory_role role, uint32_t type) {
    const VkMemoryPropertyFlags flags = memory->memoryTypes[type].propertyFlags;
    if (flags & ~(VkMemoryPropertyFlags)(LOCAL | VISIBLE | COHERENT | CACHED)) {
        return 0; // protected, lazily allocated, or uncached on the device
    }
    if (role == GPU_MEMORY_HOST) {
        return flags & VISIBLE && flags & COHERENT ? 1 + (flags & CACHED ? 2 : 0) + !(flags & LOCAL) : 0;
    }
    // A card has one pool: any other local heap is a small window on it, and host memory is too slow to be
    // used unannounced. With unified memory every heap is the same RAM.
    if (kind == GPU_DISCRETE &&
        !(flags & LOCAL && memory->memoryTypes[type].heapIndex == largest_local_heap(memory))) {
        return 0;
    }
    return 1 + (flags & LOCAL ? 2 : 0) + !(flags & (flags & LOCAL ? VISIBLE : CACHED));
}

uint32_t heaps_rank_types(const VkPhysicalDeviceMemoryProperties *memory, enum gpu_kind kind,
                          enum gpu_memory_role role, uint32_t allowed_types,
                          uint32_t ranked[VK_MAX_MEMORY_TYPES]) {
    uint32_t count = 0;
    for (int wanted = BEST_SCORE; wanted > 0; wanted--) {
        for (uint32_t type = 0; type < memory->memoryTypeCount; type++) {
            if (allowed_types >> type & 1 && score(memory, kind, role, type) == wanted) {
                ranked[count++] = type;
            }
        }
    }
    return count;
}

void heaps_measure(const VkPhysicalDeviceMemoryProperties *memory, enum gpu_kind kind,
                   const uint64_t available[VK_MAX_MEMORY_HEAPS], uint64_t *free_bytes,
                   uint64_t *total_bytes) {
    uint32_t types[VK_MAX_MEMORY_TYPES];
    const uint32_t count = heaps_rank_types(memory, kind, GPU_MEMORY_DEVICE, UINT32_MAX, types);
    uint32_t counted_heaps = 0;
    *free_bytes = *total_bytes = 0;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t heap = memory->memoryTypes[types[i]].heapIndex;
        if (!(counted_heaps >> heap & 1)) {
            counted_heaps |= 1U << heap;
            *total_bytes += memory->memoryHeaps[heap].size;
            *free_bytes += min_u64(available[heap], memory->memoryHeaps[heap].size);
        }
    }
}

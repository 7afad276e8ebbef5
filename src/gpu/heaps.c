#include "gpu/heaps.h"

#define LOCAL VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
#define VISIBLE VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT
#define COHERENT VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
#define CACHED VK_MEMORY_PROPERTY_HOST_CACHED_BIT
#define BEST_SCORE 4
// Memory of several heaps is filled with at least this many buffers, of at most this size.
#define PACKED_BUFFERS 32
#define MOST_PACKED_BYTES (1024 * MIB)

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

// A bit for each heap that device buffers may use.
static uint32_t usable_heaps(const VkPhysicalDeviceMemoryProperties *memory, enum gpu_kind kind) {
    uint32_t heaps = 0;
    for (uint32_t type = 0; type < memory->memoryTypeCount; type++) {
        heaps |= (uint32_t)(score(memory, kind, GPU_MEMORY_DEVICE, type) > 0)
                 << memory->memoryTypes[type].heapIndex;
    }
    return heaps;
}

struct gpu_packing heaps_plan_packing(const VkPhysicalDeviceMemoryProperties *memory, enum gpu_kind kind,
                                      uint64_t allocation_bytes) {
    uint64_t free_bytes = 0, total_bytes = 0;
    heaps_measure(memory, kind, (uint64_t[VK_MAX_MEMORY_HEAPS]){0}, &free_bytes, &total_bytes);
    const uint64_t heap_count = (uint64_t)__builtin_popcount(usable_heaps(memory, kind));
    if (heap_count <= 1) {
        return (struct gpu_packing){.buffer_bytes = allocation_bytes};
    }
    const uint64_t bytes =
        min_u64(min_u64(total_bytes / PACKED_BUFFERS, MOST_PACKED_BYTES), allocation_bytes);
    return (struct gpu_packing){bytes, (heap_count - 1) * bytes};
}

void heaps_measure(const VkPhysicalDeviceMemoryProperties *memory, enum gpu_kind kind,
                   const uint64_t available[VK_MAX_MEMORY_HEAPS], uint64_t *free_bytes,
                   uint64_t *total_bytes) {
    const uint32_t heaps = usable_heaps(memory, kind);
    *free_bytes = *total_bytes = 0;
    for (uint32_t heap = 0; heap < memory->memoryHeapCount; heap++) {
        if (heaps >> heap & 1) {
            *total_bytes += memory->memoryHeaps[heap].size;
            *free_bytes += min_u64(available[heap], memory->memoryHeaps[heap].size);
        }
    }
}

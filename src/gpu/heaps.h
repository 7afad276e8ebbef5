// Which of a device's memory types serve each role, and how much memory that makes. No Vulkan calls.
#pragma once

#include "gpu/api.h"
#include "gpu/buffer.h"

// Lists the memory types among `allowed_types` (a bit for each) that suit the role, best first.
uint32_t heaps_rank_types(const VkPhysicalDeviceMemoryProperties *memory, enum gpu_kind kind,
                          enum gpu_memory_role role, uint32_t allowed_types,
                          uint32_t ranked[VK_MAX_MEMORY_TYPES]);

// A buffer lies in one heap, so where several hold tensors, each but the last to fill strands up to a
// buffer's size. Small buffers keep that loss small.
struct gpu_packing heaps_plan_packing(const VkPhysicalDeviceMemoryProperties *memory, enum gpu_kind kind,
                                      uint64_t allocation_bytes);

// Sums the heaps that device buffers may use. `available` is the driver's claim for each heap.
void heaps_measure(const VkPhysicalDeviceMemoryProperties *memory, enum gpu_kind kind,
                   const uint64_t available[VK_MAX_MEMORY_HEAPS], uint64_t *free_bytes,
                   uint64_t *total_bytes);

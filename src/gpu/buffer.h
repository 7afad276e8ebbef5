// Memory that shaders reach by address.
#pragma once

#include "base/range.h"
#include "gpu/device.h"

#define GPU_BUFFER_ALIGNMENT 256

enum gpu_memory_role {
    GPU_MEMORY_DEVICE, // fastest for shaders
    GPU_MEMORY_HOST,   // pinned and mapped, for transfers
};

struct gpu_buffer;

struct gpu_buffer *gpu_buffer_create(struct gpu_device *device, enum gpu_memory_role role, uint64_t bytes,
                                     struct error *error);
// Waits for queued work first, since any of it may hold the buffer's address. Takes NULL.
void gpu_buffer_destroy(struct gpu_buffer *buffer);

// The address is a multiple of GPU_BUFFER_ALIGNMENT.
struct range gpu_buffer_range(const struct gpu_buffer *buffer);
// NULL for GPU_MEMORY_DEVICE.
void *gpu_buffer_mapping(const struct gpu_buffer *buffer);

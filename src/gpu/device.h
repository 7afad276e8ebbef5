// The Vulkan devices of this machine, and what each can do.
#pragma once

#include "base/error.h"
#include "base/settings.h"

enum gpu_kind { GPU_DISCRETE, GPU_INTEGRATED, GPU_SOFTWARE };
enum gpu_tier { GPU_TIER_PORTABLE, GPU_TIER_COOPMAT };

struct gpu_limits {
    uint32_t subgroup_size; // every pipeline runs at this width, with full subgroups
    uint32_t threads;       // in a workgroup; a power of two, at least 128
    uint32_t shared_bytes;  // at least 16 KiB
    uint32_t groups[3];
    uint32_t push_bytes;
    uint64_t allocation_bytes;
};

// How a model's tensors are best shared out among buffers.
struct gpu_packing {
    uint64_t buffer_bytes;   // only a single tensor should need a larger buffer
    uint64_t stranded_bytes; // the most free memory that buffers of this size cannot fill
};

// One cooperative-matrix product: [m,k] f16 times [k,n] f16, summed in f32. Each side is 8 or 16.
struct gpu_matrix_shape {
    uint32_t m, n, k;
};

struct gpu_caps {
    char name[256];
    char driver[520];
    char pci_address[16]; // empty when unknown
    uint64_t identity;    // changes with the model of the device and with its driver
    enum gpu_kind kind;
    enum gpu_tier tier;
    struct gpu_matrix_shape matrix; // set on GPU_TIER_COOPMAT
    struct gpu_limits limits;
    struct gpu_packing packing;
    struct error unusable; // set when Scoria cannot run on it
};

struct gpu_instance;
struct gpu_device;

// The settings are copied; they cap the tier and the limits that devices report.
struct gpu_instance *gpu_instance_create(const struct settings *settings, struct error *error);
// Buffers and programs must have been destroyed.
void gpu_instance_destroy(struct gpu_instance *instance);

// Every device in Vulkan's order, unusable ones too.
size_t gpu_instance_device_count(const struct gpu_instance *instance);
struct gpu_device *gpu_instance_device(const struct gpu_instance *instance, size_t index);

// The usable devices that SCORIA_DEVICES asks for, in the order of Scoria0, Scoria1, ...
// With none, `error` says why.
size_t gpu_instance_select(const struct gpu_instance *instance,
                           struct gpu_device *selected[SETTINGS_MAX_DEVICES], struct error *error);

const struct gpu_caps *gpu_device_caps(const struct gpu_device *device);
const struct settings *gpu_device_settings(const struct gpu_device *device);
const char *gpu_tier_name(enum gpu_tier tier);

// 0 <= free <= total, over the heaps that device buffers may use.
void gpu_device_memory(struct gpu_device *device, uint64_t *free_bytes, uint64_t *total_bytes);

// Creates the logical device on the first call. Needed before buffers, transfers and programs.
bool gpu_device_open(struct gpu_device *device, struct error *error);

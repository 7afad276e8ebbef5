// The Vulkan devices of this machine, and what each can do.
#pragma once

#include "base/error.h"
#include "base/settings.h"
#include "gpu/quirks.h"

#define GPU_MAX_MATRIX_SHAPES 32

enum gpu_kind { GPU_DISCRETE, GPU_INTEGRATED, GPU_SOFTWARE };
enum gpu_tier { GPU_TIER_PORTABLE, GPU_TIER_COOPMAT };

struct gpu_limits {
    uint32_t subgroup_size; // of a kernel that asks for none; subgroups are always full
    uint32_t threads;       // in a workgroup; a power of two, at least 128
    uint32_t shared_bytes;  // at least 16 KiB
    uint32_t groups[3];
    uint32_t push_bytes;
    uint64_t allocation_bytes;
    uint32_t subgroup_sizes; // that a kernel may ask for, as a sum of powers of two
    uint32_t subgroups;      // in a workgroup of such a kernel
    // The registers of a subgroup, where their number does not grow with its size; else 0.
    uint32_t subgroup_register_bytes;
};

// How a model's tensors are best shared out among buffers.
struct gpu_packing {
    uint64_t buffer_bytes;   // only a single tensor should need a larger buffer
    uint64_t stranded_bytes; // the most free memory that buffers of this size cannot fill
};

enum gpu_matrix_type { GPU_MATRIX_F16, GPU_MATRIX_BF16, GPU_MATRIX_INT8 };

// One cooperative-matrix product of a subgroup: [m,k] times [k,n]. Floats are summed in f32, and int8 in
// int32.
struct gpu_matrix_shape {
    uint32_t m, n, k;
    enum gpu_matrix_type type;
};

// How the default f16 shape spreads a left-hand tile [row, k] over the lanes of a subgroup. Vulkan leaves
// that open. Where it fits this pattern, lanes can dequantise weights straight into tiles. A lane holds k /
// parts elements of one row, then as many of the next. For element i of its row r:
//
//   part = lane / part_stride % parts      (which of the lanes that share a row this is)
//   row  = lane / row_stride % row_lanes + row_lanes * r
//   k    = (i / cluster * parts + part) * cluster + i % cluster
struct gpu_tile_layout {
    uint32_t parts, part_stride;
    uint32_t row_lanes, row_stride;
    uint32_t cluster; // even
};

struct gpu_caps {
    char name[256];
    char driver[520];
    char pci_address[16]; // empty when unknown
    uint64_t identity;    // changes with the model of the device and with its driver
    enum gpu_kind kind;
    enum gpu_tier tier;
    uint32_t quirks;  // gpu/quirks.h
    uint32_t float16; // 1 if kernels without cooperative matrices may compute in f16
    // On GPU_TIER_COOPMAT, every shape that the driver reports. The default is the largest f16 one whose
    // sides are each 8 or 16.
    struct gpu_matrix_shape matrix, matrices[GPU_MAX_MATRIX_SHAPES];
    uint32_t matrix_count;
    uint32_t float16_sums; // 1 if the default shape is also listed with sums in f16
    // The largest int8 one with an M and an N of 8 or 16, and a K of up to 32. All zero if there is none.
    struct gpu_matrix_shape int8_matrix;
    uint32_t int8_dot; // 1 if the driver says that it accelerates dot products of four signed bytes
    // No query tells this, so only the selector's copy has it, from a probe. All zero if it is not known.
    struct gpu_tile_layout tile_layout;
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
// The 32-bit registers that an f16 left tile of the default shape takes in each lane. Where the layout is not
// known, lanes are taken to hold no copies.
uint32_t gpu_left_tile_registers(const struct gpu_caps *caps);

// 0 <= free <= total, over the heaps that device buffers may use.
void gpu_device_memory(struct gpu_device *device, uint64_t *free_bytes, uint64_t *total_bytes);

// Creates the logical device on the first call. Needed before buffers, transfers and programs.
bool gpu_device_open(struct gpu_device *device, struct error *error);

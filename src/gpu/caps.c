// Reads what a physical device offers, and decides its tier and limits.
#include <stdio.h>
#include <string.h>

#include "gpu/features.h"
#include "gpu/heaps.h"
#include "gpu/internal.h"

#define MAX_LISTED 256 // matrix shapes or queue families
#define PREFERRED_SUBGROUP_SIZE 32

// VK_COMPONENT_TYPE_BFLOAT16_KHR, which older headers lack.
#define COMPONENT_TYPE_BFLOAT16 1000141000

// What Vulkan has no query for.
static const struct driver_profile {
    VkDriverId driver;
    uint32_t quirks;
    // Intel's hardware thread has this many registers, each as wide as the smallest subgroup. A wider
    // subgroup takes several for one value. 0 where a register is as wide as the subgroup.
    uint32_t thread_registers;
} driver_profiles[] = {
    {VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA, QUIRK_SLOW_WIDE_SHIFTS | QUIRK_SPILLS_READILY,
     .thread_registers = 128},
    {VK_DRIVER_ID_INTEL_PROPRIETARY_WINDOWS, QUIRK_SLOW_WIDE_SHIFTS | QUIRK_SPILLS_READILY,
     .thread_registers = 128},
    {VK_DRIVER_ID_MESA_RADV, QUIRK_SPILLS_READILY | QUIRK_SLOW_HOST_IMPORT},
    {VK_DRIVER_ID_AMD_OPEN_SOURCE, QUIRK_SPILLS_READILY | QUIRK_SLOW_HOST_IMPORT},
    {VK_DRIVER_ID_AMD_PROPRIETARY, QUIRK_SPILLS_READILY},
    {VK_DRIVER_ID_NVIDIA_PROPRIETARY, QUIRK_COPIES_TILES | QUIRK_SPLITS_LOADS},
    // lavapipe has QUIRK_SPLITS_LOADS so that the tests run that path.
    {VK_DRIVER_ID_MESA_LLVMPIPE,
     QUIRK_SLOW_UNROLLING | QUIRK_SLOW_GEMM | QUIRK_PACKING_CRASH | QUIRK_SPLITS_LOADS},
    {VK_DRIVER_ID_GOOGLE_SWIFTSHADER, QUIRK_SLOW_GEMM},
};

struct extensions {
    bool matrix, pci, budget, statistics, portability, host_import;
};

struct properties {
    VkPhysicalDeviceProperties2 core;
    VkPhysicalDeviceVulkan11Properties v11;
    VkPhysicalDeviceVulkan12Properties v12;
    VkPhysicalDeviceVulkan13Properties v13;
    VkPhysicalDevicePCIBusInfoPropertiesEXT pci;
};

static struct extensions find_extensions(const struct gpu_device *device) {
    const struct instance_api *vk = &device->instance->vk;
    struct extensions found = {0};
    uint32_t count = 0;
    vk->EnumerateDeviceExtensionProperties(device->physical, NULL, &count, NULL);
    VkExtensionProperties *list = calloc(count + 1, sizeof *list);
    if (list && vk->EnumerateDeviceExtensionProperties(device->physical, NULL, &count, list) >= VK_SUCCESS) {
        found.matrix = api_lists_extension(list, count, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
        found.pci = api_lists_extension(list, count, VK_EXT_PCI_BUS_INFO_EXTENSION_NAME);
        found.budget = api_lists_extension(list, count, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
        found.statistics =
            api_lists_extension(list, count, VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
        found.host_import = api_lists_extension(list, count, VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME);
        found.portability = api_lists_extension(list, count, PORTABILITY_SUBSET_EXTENSION);
    }
    free(list);
    return found;
}

static void read_properties(const struct gpu_device *device, bool with_pci, struct properties *all) {
    *all = (struct properties){
        .core = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &all->v11},
        .v11 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, .pNext = &all->v12},
        .v12 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES, .pNext = &all->v13},
        .v13 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES,
                .pNext = with_pci ? &all->pci : NULL},
        .pci = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT},
    };
    device->instance->vk.GetPhysicalDeviceProperties2(device->physical, &all->core);
}

static enum gpu_kind kind_of(VkPhysicalDeviceType type) {
    switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return GPU_SOFTWARE;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return GPU_INTEGRATED;
    default: return GPU_DISCRETE;
    }
}

static void describe(struct gpu_caps *caps, const struct properties *all, bool with_pci) {
    const VkPhysicalDeviceProperties *core = &all->core.properties;
    (void)snprintf(caps->driver, sizeof caps->driver, "%s %s", all->v12.driverName, all->v12.driverInfo);
    if (with_pci) {
        (void)snprintf(caps->pci_address, sizeof caps->pci_address, "%04x:%02x:%02x.%x",
                       all->pci.pciDomain & 0xffff, all->pci.pciBus & 0xff, all->pci.pciDevice & 0xff,
                       all->pci.pciFunction & 0xf);
    }
    uint64_t identity = hash_mix(hash_mix(hash_mix(0, core->vendorID), core->deviceID), core->driverVersion);
    for (size_t i = 0; i < VK_UUID_SIZE; i++) {
        identity = hash_mix(identity, core->pipelineCacheUUID[i]);
    }
    for (const char *letter = core->deviceName; *letter; letter++) {
        identity = hash_mix(identity, (uint8_t)*letter);
    }
    caps->identity = identity;
}

static struct driver_profile profile_of(VkDriverId driver) {
    for (size_t i = 0; i < COUNT_OF(driver_profiles); i++) {
        if (driver_profiles[i].driver == driver) {
            return driver_profiles[i];
        }
    }
    return (struct driver_profile){driver};
}

static void read_limits(struct gpu_device *device, const struct properties *all) {
    const VkPhysicalDeviceLimits *core = &all->core.properties.limits;
    struct gpu_limits *limits = &device->caps.limits;
    const bool fixed = all->v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
    const uint32_t least = all->v13.minSubgroupSize;
    const uint32_t register_bytes = profile_of(all->v12.driverID).thread_registers * least * 4;
    // Where a subgroup's registers are fixed, the smallest one leaves a thread the most.
    const uint32_t preferred = register_bytes ? least : PREFERRED_SUBGROUP_SIZE;
    const bool has_preferred = least <= preferred && preferred <= all->v13.maxSubgroupSize;
    device->options.fixed_subgroup_size = fixed;
    limits->subgroup_size = fixed && has_preferred ? preferred : all->v11.subgroupSize;

    uint64_t threads = min_u64(core->maxComputeWorkGroupInvocations, core->maxComputeWorkGroupSize[0]);
    if (fixed) {
        threads = min_u64(threads, (uint64_t)all->v13.maxComputeWorkgroupSubgroups * limits->subgroup_size);
    }
    limits->threads = (uint32_t)power_of_two_at_least(threads + 1) / 2;
    limits->shared_bytes = core->maxComputeSharedMemorySize;
    memcpy(limits->groups, core->maxComputeWorkGroupCount, sizeof limits->groups);
    limits->push_bytes =
        (uint32_t)min_u64(core->maxPushConstantsSize, PUSH_HEADER_BYTES + GPU_MAX_ARGUMENT_BYTES);
    limits->allocation_bytes = min_u64(all->v11.maxMemoryAllocationSize, all->v13.maxBufferSize);

    if (device->instance->settings.min_limits) {
        *limits = (struct gpu_limits){.subgroup_size = limits->subgroup_size,
                                      .threads = 128,
                                      .shared_bytes = 16 * KIB,
                                      .groups = {65535, 65535, 65535},
                                      .push_bytes = 128,
                                      .allocation_bytes = 1024 * MIB};
    }
    limits->subgroup_sizes = fixed ? 2 * all->v13.maxSubgroupSize - least : limits->subgroup_size;
    limits->subgroup_register_bytes = register_bytes;
    limits->subgroups = fixed ? all->v13.maxComputeWorkgroupSubgroups : limits->threads;
    limits->allocation_bytes -= GPU_BUFFER_SLACK_BYTES + 64 * KIB; // drivers round sizes up to a page
}

// A family that does not draw comes first: on one that does, NVIDIA leaves compute far less shared memory.
static bool choose_queue_family(struct gpu_device *device) {
    VkQueueFamilyProperties families[MAX_LISTED];
    uint32_t count = MAX_LISTED;
    device->instance->vk.GetPhysicalDeviceQueueFamilyProperties(device->physical, &count, families);
    bool found = false;
    for (uint32_t i = 0; i < count; i++) {
        const bool improves = !found || (families[device->queue_family].queueFlags & VK_QUEUE_GRAPHICS_BIT &&
                                         !(families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT));
        if (families[i].queueFlags & VK_QUEUE_COMPUTE_BIT && improves) {
            const uint32_t bits = families[i].timestampValidBits;
            device->queue_family = i;
            device->tick_mask = bits >= 64 ? UINT64_MAX : ((uint64_t)1 << bits) - 1;
            found = true;
        }
    }
    return found;
}

static bool is_tile_side(uint32_t side) {
    return side == 8 || side == 16;
}

static bool matrix_type_of(const VkCooperativeMatrixPropertiesKHR *shape, enum gpu_matrix_type *type) {
    VkComponentTypeKHR sums = VK_COMPONENT_TYPE_FLOAT32_KHR;
    if (shape->AType == VK_COMPONENT_TYPE_FLOAT16_KHR) {
        *type = GPU_MATRIX_F16;
    } else if ((int)shape->AType == COMPONENT_TYPE_BFLOAT16) {
        *type = GPU_MATRIX_BF16;
    } else if (shape->AType == VK_COMPONENT_TYPE_SINT8_KHR) {
        *type = GPU_MATRIX_INT8;
        sums = VK_COMPONENT_TYPE_SINT32_KHR;
    } else {
        return false;
    }
    return shape->scope == VK_SCOPE_SUBGROUP_KHR && shape->BType == shape->AType && shape->CType == sums &&
           shape->ResultType == sums && !shape->saturatingAccumulation;
}

static void read_matrix_shapes(struct gpu_device *device) {
    VkCooperativeMatrixPropertiesKHR shapes[MAX_LISTED];
    uint32_t count = MAX_LISTED;
    for (uint32_t i = 0; i < count; i++) {
        shapes[i] =
            (VkCooperativeMatrixPropertiesKHR){.sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    }
    if (device->instance->vk.GetPhysicalDeviceCooperativeMatrixPropertiesKHR(device->physical, &count,
                                                                             shapes) < 0) {
        return;
    }
    struct gpu_caps *caps = &device->caps;
    for (uint32_t i = 0; i < count && caps->matrix_count < GPU_MAX_MATRIX_SHAPES; i++) {
        struct gpu_matrix_shape shape = {shapes[i].MSize, shapes[i].NSize, shapes[i].KSize};
        if (!matrix_type_of(&shapes[i], &shape.type)) {
            continue;
        }
        caps->matrices[caps->matrix_count++] = shape;
        const bool is_int8 = shape.type == GPU_MATRIX_INT8;
        struct gpu_matrix_shape *largest = is_int8 ? &caps->int8_matrix : &caps->matrix;
        if (shape.type != GPU_MATRIX_BF16 && is_tile_side(shape.m) && is_tile_side(shape.n) &&
            (is_tile_side(shape.k) || (is_int8 && shape.k == 32)) &&
            shape.m * shape.n * shape.k > largest->m * largest->n * largest->k) {
            *largest = shape;
        }
    }
    for (const VkCooperativeMatrixPropertiesKHR *shape = shapes; shape < shapes + count; shape++) {
        caps->float16_sums |= shape->scope == VK_SCOPE_SUBGROUP_KHR && shape->MSize == caps->matrix.m &&
                              shape->NSize == caps->matrix.n && shape->CType == VK_COMPONENT_TYPE_FLOAT16_KHR;
    }
}

static void check_features(struct gpu_device *device, struct extensions extensions) {
    struct gpu_caps *caps = &device->caps;
    struct features features;
    features_init(&features, extensions.matrix, extensions.statistics);
    device->instance->vk.GetPhysicalDeviceFeatures2(device->physical, &features.core);

#define DEMAND(group, name) \
    (void)(features.group.name || error_set(&caps->unusable, "it lacks the Vulkan feature " #name));
    REQUIRED_FEATURES(DEMAND)

#define AND_HAS(group, name) &&features.group.name
    if (!device->instance->settings.portable_only COOPMAT_FEATURES(AND_HAS)) {
        read_matrix_shapes(device);
        caps->tier = caps->matrix.m ? GPU_TIER_COOPMAT : GPU_TIER_PORTABLE;
    }
    caps->float16 = features.v12.shaderFloat16 && !device->instance->settings.min_limits;
    device->options.memory_budget = extensions.budget;
    device->options.host_import = extensions.host_import && !(caps->quirks & QUIRK_SLOW_HOST_IMPORT) &&
                                  !device->instance->settings.min_limits;
    device->options.portability_subset = extensions.portability;
    device->options.pipeline_statistics =
        device->instance->settings.profile && features.statistics.pipelineExecutableInfo;
}

static void check_subgroups(struct gpu_caps *caps, const struct properties *all) {
    const VkSubgroupFeatureFlags needed = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_VOTE_BIT |
                                          VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
                                          VK_SUBGROUP_FEATURE_BALLOT_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT |
                                          VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT;
    if ((all->v11.subgroupSupportedOperations & needed) != needed) {
        error_set(&caps->unusable, "it lacks subgroup vote, ballot, shuffle or arithmetic operations");
    } else if (caps->limits.subgroup_size < 4 || caps->limits.threads < 128) {
        error_set(&caps->unusable,
                  "it runs %u threads in subgroups of %u; 128 in subgroups of 4 are the least",
                  caps->limits.threads, caps->limits.subgroup_size);
    }
}

void device_inspect(struct gpu_device *device) {
    const struct instance_api *vk = &device->instance->vk;
    struct gpu_caps *caps = &device->caps;
    VkPhysicalDeviceProperties basics;
    vk->GetPhysicalDeviceProperties(device->physical, &basics);
    (void)snprintf(caps->name, sizeof caps->name, "%s", basics.deviceName);
    caps->kind = kind_of(basics.deviceType);
    device->seconds_per_tick = 1e-9 * basics.limits.timestampPeriod;
    if (basics.apiVersion < VK_API_VERSION_1_3 || !vk->GetPhysicalDeviceProperties2) {
        error_set(&caps->unusable, "its driver offers Vulkan %u.%u, and 1.3 is needed",
                  VK_API_VERSION_MAJOR(basics.apiVersion), VK_API_VERSION_MINOR(basics.apiVersion));
        return;
    }

    VkPhysicalDeviceMemoryProperties2 memory = {.sType =
                                                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
    vk->GetPhysicalDeviceMemoryProperties2(device->physical, &memory);
    device->memory = memory.memoryProperties;

    const struct extensions extensions = find_extensions(device);
    struct properties all;
    read_properties(device, extensions.pci, &all);
    describe(caps, &all, extensions.pci);
    caps->quirks = profile_of(all.v12.driverID).quirks &
                   ~(device->instance->settings.tunes_software ? QUIRK_SLOW_GEMM : 0);
    caps->int8_dot = all.v13.integerDotProduct4x8BitPackedSignedAccelerated;
    read_limits(device, &all);
    device->options.float_controls = float_controls_of(&all.v12);
    caps->packing = heaps_plan_packing(&device->memory, caps->kind, caps->limits.allocation_bytes);
    check_features(device, extensions);
    check_subgroups(caps, &all);
    if (!choose_queue_family(device)) {
        error_set(&caps->unusable, "it has no compute queue");
    }
}

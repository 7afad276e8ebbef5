// Stands in for the kernel's xe driver and libdrm's device list, so that ANV starts without an Intel GPU. It
// is preloaded, and XE_SHIM_DEVICE is a PCI device id in hex. Mesa has such a shim for AMD, but Debian builds
// none for Intel.
#define _GNU_SOURCE

// scripts/mesa.sh fetches these headers. Until then the linter finds nothing here.
#if __has_include(<xf86drm.h>) && __has_include(<xe_drm.h>)

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xe_drm.h>
#include <xf86drm.h>

#include "base/support.h"

// The render node is one sparse file, which also backs every buffer. A buffer's handle is its offset in
// pages.
#define NODE_BYTES (1LL << 44)
#define PAGE_BYTES (64 * KIB)
#define REPLY_BYTES 1024

static const struct model {
    uint16_t pci_id;
    bool has_vram, has_compute_engine, has_simd16_units;
} models[] = {
    {0x9a49, false, false, false}, // Tiger Lake
    {0x56a0, true, true, false},   // Alchemist
    {0x64a0, false, true, true},   // Lunar Lake
    {0xe20b, true, true, true},    // Battlemage
    {0xb080, false, true, true},   // Panther Lake
};

static const struct model *model;
static struct stat node;
static char node_path[64], *node_paths[DRM_NODE_MAX] = {[DRM_NODE_RENDER] = node_path};
static drmPciBusInfo bus = {.bus = 3};
static drmPciDeviceInfo pci = {.vendor_id = 0x8086, .revision_id = 8};
static drmDevice gpu = {node_paths, 1 << DRM_NODE_RENDER, DRM_BUS_PCI, {.pci = &bus}, {.pci = &pci}};
static atomic_uint next_id = 1, next_page = 1;

__attribute__((constructor)) static void create_node(void) {
    const char *id = getenv("XE_SHIM_DEVICE");
    pci.device_id = id ? strtoul(id, NULL, 16) : 0;
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        model = models[i].pci_id == pci.device_id ? &models[i] : model;
    }
    if (!model) {
        (void)fputs("xe shim: XE_SHIM_DEVICE names no known device\n", stderr);
        exit(EXIT_FAILURE);
    }
    const int file = memfd_create("xe-shim", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, NODE_BYTES) != 0 || fstat(file, &node) != 0) {
        perror("xe shim: creating the render node");
        exit(EXIT_FAILURE);
    }
    (void)snprintf(node_path, sizeof node_path, "/proc/self/fd/%d", file);
}

int drmGetDevices2(uint32_t flags, drmDevicePtr devices[], int max_devices) {
    (void)flags;
    if (devices && max_devices > 0) {
        devices[0] = &gpu;
    }
    return 1;
}

int drmGetDevice2(int fd, uint32_t flags, drmDevicePtr *device) {
    (void)fd, (void)flags;
    *device = &gpu;
    return 0;
}

drmVersionPtr drmGetVersion(int fd) {
    (void)fd;
    static drmVersion version = {1, 1, 0, 2, "xe", 1, "0", 2, "xe"};
    return &version;
}

void drmFreeDevices(drmDevicePtr devices[], int count) {
    (void)devices, (void)count;
}

void drmFreeDevice(drmDevicePtr *device) {
    (void)device;
}

void drmFreeVersion(drmVersionPtr version) {
    (void)version;
}

// These fill in a zeroed reply and return its size.

static size_t list_engines(struct drm_xe_query_engines *reply) {
    reply->engines[0].instance.engine_class = DRM_XE_ENGINE_CLASS_RENDER;
    reply->engines[1].instance.engine_class = DRM_XE_ENGINE_CLASS_COPY;
    reply->engines[2].instance.engine_class = DRM_XE_ENGINE_CLASS_COMPUTE;
    reply->num_engines = model->has_compute_engine ? 3 : 2;
    return sizeof *reply + reply->num_engines * sizeof *reply->engines;
}

static size_t list_memory(struct drm_xe_query_mem_regions *reply) {
    const uint64_t bytes = 16384 * MIB;
    reply->mem_regions[0] = (struct drm_xe_mem_region){
        .mem_class = DRM_XE_MEM_REGION_CLASS_SYSMEM, .min_page_size = 4 * KIB, .total_size = bytes};
    reply->mem_regions[1] = (struct drm_xe_mem_region){.mem_class = DRM_XE_MEM_REGION_CLASS_VRAM,
                                                       .instance = 1,
                                                       .min_page_size = PAGE_BYTES,
                                                       .total_size = bytes,
                                                       .cpu_visible_size = bytes};
    reply->num_mem_regions = model->has_vram ? 2 : 1;
    return sizeof *reply + reply->num_mem_regions * sizeof *reply->mem_regions;
}

static size_t describe_device(struct drm_xe_query_config *reply) {
    reply->info[DRM_XE_QUERY_CONFIG_REV_AND_DEVICE_ID] = pci.device_id | (uint32_t)pci.revision_id << 16;
    reply->info[DRM_XE_QUERY_CONFIG_FLAGS] = model->has_vram ? DRM_XE_QUERY_CONFIG_FLAG_HAS_VRAM : 0;
    reply->info[DRM_XE_QUERY_CONFIG_MIN_ALIGNMENT] = model->has_vram ? PAGE_BYTES : 4 * KIB;
    reply->info[DRM_XE_QUERY_CONFIG_VA_BITS] = 48;
    reply->info[DRM_XE_QUERY_CONFIG_MAX_EXEC_QUEUE_PRIORITY] = 1;
    reply->num_params = DRM_XE_QUERY_CONFIG_MAX_EXEC_QUEUE_PRIORITY + 1;
    return sizeof *reply + reply->num_params * sizeof *reply->info;
}

static size_t list_tiles(struct drm_xe_query_gt_list *reply) {
    reply->num_gt = 1;
    reply->gt_list[0].reference_clock = 19200000;
    return sizeof *reply + sizeof *reply->gt_list;
}

static size_t add_mask(char *reply, uint16_t type, uint64_t bits) {
    const struct drm_xe_query_topology_mask header = {.type = type, .num_bytes = sizeof bits};
    memcpy(reply, &header, sizeof header);
    memcpy(reply + sizeof header, &bits, sizeof bits);
    return sizeof header + sizeof bits;
}

// Four cores, each with 8 SIMD16 units or 16 SIMD8 ones.
static size_t describe_topology(char *reply) {
    size_t size = add_mask(reply, DRM_XE_TOPO_DSS_GEOMETRY, 0xf);
    size += add_mask(reply + size, DRM_XE_TOPO_DSS_COMPUTE, 0xf);
    size += add_mask(reply + size, DRM_XE_TOPO_L3_BANK, 0xf);
    return size + (model->has_simd16_units ? add_mask(reply + size, DRM_XE_TOPO_SIMD16_EU_PER_DSS, 0xff)
                                           : add_mask(reply + size, DRM_XE_TOPO_EU_PER_DSS, 0xffff));
}

// One entry (key, length, value) that changes nothing, so that Mesa's own tables stand.
static size_t describe_hardware(uint32_t *reply) {
    reply[0] = reply[1] = reply[2] = 1;
    return 3 * sizeof *reply;
}

static int answer_query(struct drm_xe_device_query *query) {
    uint64_t storage[REPLY_BYTES / sizeof(uint64_t)] = {0};
    void *reply = storage;
    size_t size = 0;
    switch (query->query) {
    case DRM_XE_DEVICE_QUERY_ENGINES: size = list_engines(reply); break;
    case DRM_XE_DEVICE_QUERY_MEM_REGIONS: size = list_memory(reply); break;
    case DRM_XE_DEVICE_QUERY_CONFIG: size = describe_device(reply); break;
    case DRM_XE_DEVICE_QUERY_GT_LIST: size = list_tiles(reply); break;
    case DRM_XE_DEVICE_QUERY_GT_TOPOLOGY: size = describe_topology(reply); break;
    case DRM_XE_DEVICE_QUERY_HWCONFIG: size = describe_hardware(reply); break;
    default: errno = EINVAL; return -1;
    }
    // A first call, with no room, asks for the size.
    memcpy((void *)query->data, reply, min_u64(query->size, size)); // NOLINT(performance-no-int-to-ptr)
    query->size = size;
    return 0;
}

static int answer(unsigned request, void *argument) {
    switch (request) {
    case DRM_IOCTL_XE_DEVICE_QUERY: return answer_query(argument);
    case DRM_IOCTL_XE_OBSERVATION: errno = ENODEV; return -1;
    case DRM_IOCTL_GET_CAP: ((struct drm_get_cap *)argument)->value = 1; break;
    case DRM_IOCTL_SYNCOBJ_CREATE: ((struct drm_syncobj_create *)argument)->handle = next_id++; break;
    case DRM_IOCTL_XE_VM_CREATE: ((struct drm_xe_vm_create *)argument)->vm_id = next_id++; break;
    case DRM_IOCTL_XE_EXEC_QUEUE_CREATE:
        ((struct drm_xe_exec_queue_create *)argument)->exec_queue_id = next_id++;
        break;
    case DRM_IOCTL_XE_GEM_CREATE: {
        struct drm_xe_gem_create *buffer = argument;
        buffer->handle = atomic_fetch_add(&next_page, divide_up(buffer->size, PAGE_BYTES));
        break;
    }
    case DRM_IOCTL_XE_GEM_MMAP_OFFSET: {
        struct drm_xe_gem_mmap_offset *mapping = argument;
        mapping->offset = mapping->handle * PAGE_BYTES;
        break;
    }
    default: break; // binds, submissions and waits succeed at once
    }
    return 0;
}

int ioctl(int fd, unsigned long request, ...) {
    va_list list;
    va_start(list, request);
    void *argument = va_arg(list, void *);
    va_end(list);
    struct stat file;
    if (fstat(fd, &file) == 0 && file.st_dev == node.st_dev && file.st_ino == node.st_ino) {
        return answer(request, argument);
    }
    return ((int (*)(int, unsigned long, ...))dlsym(RTLD_NEXT, "ioctl"))(fd, request, argument);
}

#endif

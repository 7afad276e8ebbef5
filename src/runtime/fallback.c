#include "runtime/fallback.h"

// Operands that share bytes on the device share a region, so that an op in place sees its own writes.
struct region {
    struct range range; // empty if the operand has joined another's
    struct gpu_span span;
    uint8_t *bytes; // for the CPU, and then a second copy that stays as it was
};

struct ggml_tensor tensor_detach(const struct ggml_tensor *tensor, void *data) {
    struct ggml_tensor copy = *tensor;
    copy.buffer = NULL;
    copy.view_src = NULL;
    copy.extra = NULL;
    copy.data = data;
    return copy;
}

// A device buffer's base is its device address, so `data` is one too.
static struct range tensor_range(const struct ggml_tensor *tensor) {
    return (struct range){(uintptr_t)tensor->data, ggml_nbytes(tensor)};
}

static const struct ggml_tensor *operand_of(const struct ggml_tensor *node, int operand) {
    return operand < GGML_MAX_SRC ? node->src[operand] : node;
}

static void add_region(struct region regions[FALLBACK_OPERANDS], int added, struct region region) {
    for (struct region *other = regions; other < regions + added; other++) {
        if (ranges_overlap(other->range, region.range)) {
            const uint64_t end =
                max_u64(other->range.address + other->range.bytes, region.range.address + region.range.bytes);
            region = other->range.address < region.range.address ? *other : region;
            region.range.bytes = end - region.range.address;
            *other = (struct region){0};
        }
    }
    regions[added] = region;
}

static bool download(struct gpu_device *device, struct region *region, struct error *error) {
    const uint64_t bytes = region->range.bytes;
    if (!region->span.buffer) {
        return error_set(error, "one of its tensors is not in this device's memory");
    }
    region->bytes = malloc(2 * bytes);
    if (!region->bytes) {
        return error_set(error, "out of host memory");
    }
    gpu_download(region->bytes, region->span, bytes);
    memcpy(region->bytes + bytes, region->bytes, bytes);
    return gpu_check(device, error);
}

static struct ggml_tensor copy_in(const struct region regions[FALLBACK_OPERANDS],
                                  const struct ggml_tensor *tensor) {
    const struct region *region = regions;
    while (region < regions + FALLBACK_OPERANDS && !ranges_overlap(region->range, tensor_range(tensor))) {
        region++;
    }
    const bool is_empty = region == regions + FALLBACK_OPERANDS;
    return tensor_detach(
        tensor, is_empty ? NULL : region->bytes + (tensor_range(tensor).address - region->range.address));
}

static bool compute(const struct region regions[FALLBACK_OPERANDS], const struct ggml_tensor *node,
                    ggml_backend_t cpu, struct error *error) {
    struct ggml_tensor copy = copy_in(regions, node), sources[GGML_MAX_SRC];
    for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
        if (node->src[slot]) {
            sources[slot] = copy_in(regions, node->src[slot]);
            copy.src[slot] = &sources[slot];
        }
    }
    return cpu_compute(cpu, &copy, error);
}

bool fallback_compute(struct gpu_device *device, const struct ggml_tensor *node,
                      const struct gpu_span spans[FALLBACK_OPERANDS], ggml_backend_t cpu,
                      struct error *error) {
    struct region regions[FALLBACK_OPERANDS] = {0};
    for (int operand = 0; operand < FALLBACK_OPERANDS; operand++) {
        const struct ggml_tensor *tensor = operand_of(node, operand);
        if (tensor) {
            add_region(regions, operand, (struct region){tensor_range(tensor), spans[operand]});
        }
    }
    bool ok = true;
    for (struct region *region = regions; ok && region < regions + FALLBACK_OPERANDS; region++) {
        ok = !region->range.bytes || download(device, region, error);
    }
    ok = ok && compute(regions, node, cpu, error);
    for (struct region *region = regions; region < regions + FALLBACK_OPERANDS; region++) {
        const uint64_t bytes = region->range.bytes;
        if (ok && region->bytes && memcmp(region->bytes, region->bytes + bytes, bytes) != 0) {
            gpu_upload(region->span, region->bytes, bytes);
        }
        free(region->bytes);
    }
    return ok;
}

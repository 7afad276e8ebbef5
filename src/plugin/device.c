// ggml's device interface.
#include <stdio.h>

#include "abi/release.h"
#include "base/log.h"
#include "plugin/import.h"
#include "plugin/modes.h"
#include "plugin/plugin.h"
#include "runtime/executor.h"
#include "runtime/self_test.h"

static const struct gpu_caps *caps_of(ggml_backend_dev_t device) {
    return gpu_device_caps(device_of(device)->gpu);
}

static const char *get_name(ggml_backend_dev_t device) {
    return device_of(device)->name;
}

static const char *get_description(ggml_backend_dev_t device) {
    return caps_of(device)->name;
}

void device_stop_if_failed(ggml_backend_dev_t device) {
    struct error cause;
    cause.text[0] = '\0';
    if (!gpu_check(device_of(device)->gpu, &cause)) {
        GGML_ABORT("scoria: %s has failed, so the program stops: %s", get_name(device), cause.text);
    }
}

static void get_memory(ggml_backend_dev_t device, size_t *free_bytes, size_t *total_bytes) {
    uint64_t available = 0;
    uint64_t total = 0;
    gpu_device_memory(device_of(device)->gpu, &available, &total);
    // llama.cpp's --fit counts its own buffers, and knows nothing of a stream's. It asks while a context for
    // measuring is alive, whose arena the real one will take over.
    const uint64_t arena_to_come = ARENA_BYTES - min_u64(device_of(device)->arena_bytes, ARENA_BYTES);
    const uint64_t kept_back = arena_to_come + SELF_TEST_ROOM_BYTES + caps_of(device)->packing.stranded_bytes;
    *free_bytes = available - min_u64(available, kept_back);
    *total_bytes = total;
}

// A software device is listed only on request, and then has to be a GPU for llama.cpp to use it.
static enum ggml_backend_dev_type get_type(ggml_backend_dev_t device) {
    return caps_of(device)->kind == GPU_INTEGRATED ? GGML_BACKEND_DEVICE_TYPE_IGPU
                                                   : GGML_BACKEND_DEVICE_TYPE_GPU;
}

static void get_props(ggml_backend_dev_t device, struct ggml_backend_dev_props *props) {
    const char *pci_address = caps_of(device)->pci_address;
    // A mapped model file would hold the weights a second time in the RAM that the device needs.
    const bool shares_ram = caps_of(device)->kind == GPU_INTEGRATED;
    *props = (struct ggml_backend_dev_props){
        .name = get_name(device),
        .description = get_description(device),
        .type = get_type(device),
        .device_id = *pci_address ? pci_address : NULL,
        .caps = {.async = true, .host_buffer = true, .events = true, .mmap_support = !shares_ram}};
    get_memory(device, &props->memory_free, &props->memory_total);
}

static ggml_backend_buffer_type_t get_buffer_type(ggml_backend_dev_t device) {
    return device_of(device)->buffer_type;
}

static ggml_backend_buffer_type_t get_host_buffer_type(ggml_backend_dev_t device) {
    return device_of(device)->host_buffer_type;
}

static void warn_of_unknown_mode(const struct ggml_tensor *node, const struct error *reason) {
    static atomic_bool warned_of[OP_COUNT];
    if (!atomic_exchange(&warned_of[tensor_op(node)], true)) {
        // A later ggml has ops and modes of its own, which its CPU backend knows.
        log_line(LOG_WARNING, "%s '%s' is declined, and %s: %s", tensor_op_name(node), node->name,
                 release_is_pinned() ? "the CPU may ignore its mode and give a wrong result"
                                     : "is left to another backend",
                 reason->text);
    }
}

// To place a weight, llama.cpp gives it an empty buffer and asks about a node that is never computed. Its
// parameters may be ones at which the CPU backend hangs, so it cannot serve as a sample.
static bool only_places_weights(const struct ggml_tensor *node) {
    bool found = false;
    for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
        const struct ggml_tensor *source = node->src[slot];
        found |= source && source->buffer && !source->data;
    }
    return found;
}

static bool supports_op(ggml_backend_dev_t device, const struct ggml_tensor *op) {
    const struct target target = device_dry_target(device_of(device)->gpu);
    struct builder builder = {&target};
    if (tensor_is_accepted(&builder, op, only_places_weights(op) ? NULL : device_of(device)->gpu)) {
        return true;
    }
    log_line(LOG_DEBUG, "%s '%s' is declined: %s", tensor_op_name(op), op->name, builder.reason.text);
    if (builder.has_unknown_mode) {
        warn_of_unknown_mode(op, &builder.reason);
        return false;
    }
    // The scheduler cannot move a node that writes into a tensor of this device, and would abort. The
    // stream has the CPU compute it.
    return op->view_src && tensor_span(device_of(device)->gpu, op, 0).buffer;
}

static bool supports_buft(ggml_backend_dev_t device, ggml_backend_buffer_type_t type) {
    return type == get_buffer_type(device);
}

static ggml_backend_event_t event_new(ggml_backend_dev_t device) {
    struct event *event = calloc(1, sizeof *event);
    if (!event) {
        return NULL;
    }
    event->ggml.device = device;
    return &event->ggml;
}

static void event_free(ggml_backend_dev_t device, ggml_backend_event_t event) {
    (void)device;
    free(event);
}

static void event_synchronize(ggml_backend_dev_t device, ggml_backend_event_t event) {
    const gpu_timeline_value timeline_value = event_of(event)->timeline_value;
    if (timeline_value && !gpu_wait(device_of(device)->gpu, timeline_value)) {
        device_stop_if_failed(device);
    }
}

void device_init(struct device *device, ggml_backend_reg_t registry, struct gpu_device *gpu, size_t index) {
    *device = (struct device){.ggml = {.iface = {.get_name = get_name,
                                                 .get_description = get_description,
                                                 .get_memory = get_memory,
                                                 .get_type = get_type,
                                                 .get_props = get_props,
                                                 .init_backend = backend_create,
                                                 .get_buffer_type = get_buffer_type,
                                                 .get_host_buffer_type = get_host_buffer_type,
                                                 .supports_op = supports_op,
                                                 .supports_buft = supports_buft,
                                                 .offload_op = offload_op,
                                                 .event_new = event_new,
                                                 .event_free = event_free,
                                                 .event_synchronize = event_synchronize},
                                       .reg = registry},
                              .gpu = gpu};
    (void)snprintf(device->name, sizeof device->name, "Scoria%u", (unsigned)index);
    (void)snprintf(device->host_buffer_name, sizeof device->host_buffer_name, "Scoria%u_Host",
                   (unsigned)index);
    device->buffer_type = buffer_type_init(&device->type_words[0], &device_buffer_type, &device->ggml);
    device->host_buffer_type = buffer_type_init(&device->type_words[1], &host_buffer_type, &device->ggml);
}

#include "plugin/described.h"

#include "base/log.h"
#include "debug/dump.h"
#include "plugin/alloc_deps.h"
#include "plugin/import.h"
#include "plugin/layout.h"
#include "runtime/prepare.h"

// Buffers start at multiples of this, so that the high digits of an address tell its buffer.
#define BUFFER_SPACING (1ULL << 36)

static const struct range arena = {BUFFER_SPACING, ARENA_BYTES};

struct described_device {
    struct ggml_backend_device ggml; // first, so that ggml's pointer is ours
    struct ggml_backend_reg registry;
    ggml_backend_buffer_type_t buffer_type;
    struct words type_words;
    struct gpu_caps caps;
    struct target target;
    FILE *output;
    struct json *json;
    struct kernel_list *list;
    struct executor *executor;
    uint64_t next_address;
};

static struct described_device *described(ggml_backend_dev_t device) {
    return (struct described_device *)device;
}

static void *get_base(ggml_backend_buffer_t buffer) {
    return buffer_context(buffer);
}

static void memset_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, uint8_t value,
                          size_t offset, size_t bytes) {
    (void)buffer, (void)tensor, (void)value, (void)offset, (void)bytes;
}

static void set_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, const void *data,
                       size_t offset, size_t bytes) {
    (void)buffer, (void)tensor, (void)data, (void)offset, (void)bytes;
}

// A declined node runs on the CPU, and zeros are valid indices for it.
static void get_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor *tensor, void *data,
                       size_t offset, size_t bytes) {
    (void)buffer, (void)tensor, (void)offset;
    memset(data, 0, bytes);
}

static void clear(ggml_backend_buffer_t buffer, uint8_t value) {
    (void)buffer, (void)value;
}

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t bytes) {
    static const struct buffer_calls calls = {.get_base = get_base,
                                              .memset_tensor = memset_tensor,
                                              .set_tensor = set_tensor,
                                              .get_tensor = get_tensor,
                                              .clear = clear};
    struct described_device *device = described(ggml_backend_buft_get_device(type));
    void *base = (void *)(uintptr_t)device->next_address; // NOLINT(performance-no-int-to-ptr)
    device->next_address += round_up(bytes + 1, BUFFER_SPACING);
    return buffer_create(type, &calls, base, bytes);
}

static size_t get_alignment(ggml_backend_buffer_type_t type) {
    (void)type;
    return GPU_BUFFER_ALIGNMENT;
}

static size_t get_max_size(ggml_backend_buffer_type_t type) {
    return described(ggml_backend_buft_get_device(type))->caps.packing.buffer_bytes;
}

static const char *device_name(ggml_backend_dev_t device) {
    (void)device;
    return "Scoria0";
}

static const char *device_description(ggml_backend_dev_t device) {
    return described(device)->caps.name;
}

static const char *buffer_type_name(ggml_backend_buffer_type_t type) {
    return device_name(ggml_backend_buft_get_device(type));
}

static const char *backend_name(ggml_backend_t backend) {
    return device_name(backend->device);
}

static const char *registry_name(ggml_backend_reg_t registry) {
    (void)registry;
    return "Scoria";
}

static enum ggml_status graph_compute(ggml_backend_t backend, struct ggml_cgraph *source) {
    const struct described_device *device = described(backend->device);
    const struct compile_options options = {arena, .fuses = true, .simplifies = true, .reorders = true};
    struct graph graph;
    struct plan plan = {0};
    struct error error = {0};
    bool ok = graph_import(&graph, source, NULL, &error) &&
              compile(&plan, &graph, &device->target, options, &error);
    if (ok && device->output) {
        dump_plan(device->output, &plan, arena);
    }
    if (ok && device->json) {
        dump_plan_as_json(device->json, &plan, arena);
    }
    ok = ok && (!device->list || kernel_list_add_plan(device->list, &plan, &device->target, &error));
    ok = ok && (!device->executor || prepare_graphs(device->executor, &graph, 1, NULL, &error));
    if (!ok) {
        log_line(LOG_ERROR, "%s", error.text);
    }
    plan_finish(&plan);
    graph_finish(&graph);
    return ok ? GGML_STATUS_SUCCESS : GGML_STATUS_FAILED;
}

static void graph_optimize(ggml_backend_t backend, struct ggml_cgraph *split,
                           struct ggml_backend_graph_optimize_params *parameters) {
    (void)backend;
    alloc_deps_add(split, parameters);
}

static void free_backend(ggml_backend_t backend) {
    free(backend);
}

static ggml_backend_t init_backend(ggml_backend_dev_t device, const char *parameters) {
    static ggml_guid guid = {0x1b, 0xe4, 0x70, 0x2d, 0x58, 0xc9, 0x4f, 0x03,
                             0x96, 0x7a, 0xd2, 0x35, 0x8e, 0x41, 0xfb, 0x6c};
    (void)parameters;
    ggml_backend_t backend = malloc(sizeof *backend);
    if (backend) {
        *backend = (struct ggml_backend){.guid = &guid,
                                         .iface = {.get_name = backend_name,
                                                   .free = free_backend,
                                                   .graph_compute = graph_compute,
                                                   .graph_optimize = graph_optimize},
                                         .device = device};
    }
    return backend;
}

static void get_memory(ggml_backend_dev_t device, size_t *free_bytes, size_t *total_bytes) {
    (void)device;
    *free_bytes = *total_bytes = BUFFER_SPACING;
}

static enum ggml_backend_dev_type get_type(ggml_backend_dev_t device) {
    (void)device;
    return GGML_BACKEND_DEVICE_TYPE_GPU;
}

// With the model's file mapped, llama.cpp copies no weight.
static void get_props(ggml_backend_dev_t device, struct ggml_backend_dev_props *props) {
    *props = (struct ggml_backend_dev_props){.name = device_name(device),
                                             .description = device_description(device),
                                             .type = get_type(device),
                                             .caps.mmap_support = true};
    get_memory(device, &props->memory_free, &props->memory_total);
}

static ggml_backend_buffer_type_t get_buffer_type(ggml_backend_dev_t device) {
    return described(device)->buffer_type;
}

static bool supports_op(ggml_backend_dev_t device, const struct ggml_tensor *op) {
    return tensor_is_accepted(&(struct builder){&described(device)->target}, op, NULL);
}

static bool supports_buft(ggml_backend_dev_t device, ggml_backend_buffer_type_t type) {
    return type == get_buffer_type(device);
}

ggml_backend_dev_t described_device_create(const struct gpu_caps *caps, struct error *error) {
    static const struct buffer_type_calls calls = {buffer_type_name, alloc_buffer, get_alignment,
                                                   get_max_size};
    const struct layout *layout = layout_find(error);
    struct described_device *device = layout ? malloc(sizeof *device) : NULL;
    if (!device) {
        error_set(error, "out of host memory");
        return NULL;
    }
    *device = (struct described_device){
        .ggml = {.iface = {.get_name = device_name,
                           .get_description = device_description,
                           .get_memory = get_memory,
                           .get_type = get_type,
                           .get_props = get_props,
                           .init_backend = init_backend,
                           .get_buffer_type = get_buffer_type,
                           .supports_op = supports_op,
                           .supports_buft = supports_buft},
                 .reg = &device->registry},
        .registry = {.api_version = layout->api_version, .iface.get_name = registry_name},
        .caps = *caps,
        .target = {.caps = &device->caps, .scratch_limit = MAX_SCRATCH_BYTES},
        .next_address = arena.address + BUFFER_SPACING};
    device->buffer_type = buffer_type_init(&device->type_words, &calls, &device->ggml);
    return &device->ggml;
}

void described_device_print_to(ggml_backend_dev_t device, FILE *output, struct json *json) {
    described(device)->output = output;
    described(device)->json = json;
}

void described_device_list_into(ggml_backend_dev_t device, struct kernel_list *list) {
    described(device)->list = list;
}

void described_device_prepare_for(ggml_backend_dev_t device, struct executor *executor) {
    described(device)->executor = executor;
}

void described_device_destroy(ggml_backend_dev_t device) {
    free(device);
}

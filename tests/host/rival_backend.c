// Preloaded, this makes the host look like one with a GPU backend linked in: the registry is filled before
// main starts, so llama.cpp loads no plug-in unasked. A program that picks this GPU ends with RIVAL_CHOSEN.
#include <stdlib.h>

#include <ggml-backend-impl.h>

enum { RIVAL_CHOSEN = 42 };

static const char *device_name(ggml_backend_dev_t device) {
    (void)device;
    return "Rival0";
}

static void device_memory(ggml_backend_dev_t device, size_t *free_bytes, size_t *total_bytes) {
    (void)device;
    *free_bytes = *total_bytes = (size_t)1 << 40;
}

static enum ggml_backend_dev_type device_type(ggml_backend_dev_t device) {
    (void)device;
    return GGML_BACKEND_DEVICE_TYPE_GPU;
}

static void device_properties(ggml_backend_dev_t device, struct ggml_backend_dev_props *properties) {
    properties->name = properties->description = device_name(device);
    properties->type = device_type(device);
}

static ggml_backend_t start_backend(ggml_backend_dev_t device, const char *parameters) {
    (void)device;
    (void)parameters;
    _Exit(RIVAL_CHOSEN);
}

static ggml_backend_buffer_type_t buffer_type(ggml_backend_dev_t device) {
    (void)device;
    return ggml_backend_cpu_buffer_type();
}

static bool supports_op(ggml_backend_dev_t device, const struct ggml_tensor *op) {
    (void)device;
    (void)op;
    return true;
}

static const char *registry_name(ggml_backend_reg_t registry) {
    (void)registry;
    return "Rival";
}

static size_t device_count(ggml_backend_reg_t registry) {
    (void)registry;
    return 1;
}

static ggml_backend_dev_t get_device(ggml_backend_reg_t registry, size_t index) {
    static struct ggml_backend_device device = {.iface = {.get_name = device_name,
                                                          .get_description = device_name,
                                                          .get_memory = device_memory,
                                                          .get_type = device_type,
                                                          .get_props = device_properties,
                                                          .init_backend = start_backend,
                                                          .get_buffer_type = buffer_type,
                                                          .supports_op = supports_op}};
    (void)index;
    device.reg = registry;
    return &device;
}

__attribute__((constructor)) static void link_in(void) {
    static struct ggml_backend_reg registry = {
        .api_version = GGML_BACKEND_API_VERSION,
        .iface = {.get_name = registry_name, .get_device_count = device_count, .get_device = get_device}};
    ggml_backend_register(&registry);
    ggml_backend_load(getenv("RIVAL_CPU_BACKEND"));
}

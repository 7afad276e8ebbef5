// The plug-in's entry point: checks the host, and lists the devices.
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "ggml-impl.h"
#include "plugin/all_reduce.h"
#include "plugin/plugin.h"
#include "select/selector.h"

static struct ggml_backend_reg registry;
static struct device devices[SETTINGS_MAX_DEVICES];
static size_t device_count;
static bool host_matches;

static void log_through_ggml(enum log_level level, const char *line) {
    static const enum ggml_log_level levels[] = {[LOG_DEBUG] = GGML_LOG_LEVEL_DEBUG,
                                                 [LOG_INFO] = GGML_LOG_LEVEL_INFO,
                                                 [LOG_WARNING] = GGML_LOG_LEVEL_WARN,
                                                 [LOG_ERROR] = GGML_LOG_LEVEL_ERROR};
    ggml_log_internal(levels[level], "scoria: %s\n", line);
}

// The op numbers and structs of ggml change between releases, and its loader checks neither. Releases in
// development share a version, so the last op's name is compared as well.
static bool check_host(void) {
    const char *remedy =
        "rebuild Scoria against that llama.cpp with: make LLAMA_CPP_SOURCE=/path/to/llama.cpp";
    if (strcmp(ggml_version(), SCORIA_GGML_VERSION) != 0) {
        log_line(LOG_ERROR, "built for ggml %s, but this program has ggml %s; %s", SCORIA_GGML_VERSION,
                 ggml_version(), remedy);
        return false;
    }
    if (strcmp(ggml_op_name(GGML_OP_GLU), "GLU") != 0) {
        log_line(LOG_ERROR, "built for ggml %s, and this program's ggml %s numbers its ops differently; %s",
                 SCORIA_GGML_VERSION, ggml_version(), remedy);
        return false;
    }
    return true;
}

// The instance lives as long as the process: ggml never closes a backend, and buffers may outlive any owner.
static void find_devices(void) {
    static struct gpu_instance *instance;
    struct error error = {0};
    struct settings settings;
    struct gpu_device *selected[SETTINGS_MAX_DEVICES];
    instance = settings_read(&settings, &error) && selector_check_settings(&settings, &error)
                   ? gpu_instance_create(&settings, &error)
                   : NULL;
    device_count = instance ? gpu_instance_select(instance, selected, &error) : 0;
    if (device_count == 0) {
        log_line(LOG_WARNING, "no usable device: %s", error.text);
        return;
    }
    for (size_t i = 0; i < device_count; i++) {
        const struct gpu_caps *caps = gpu_device_caps(selected[i]);
        device_init(&devices[i], &registry, selected[i], i);
        log_line(LOG_INFO, "%s is %s, on the %s tier", devices[i].name, caps->name,
                 gpu_tier_name(caps->tier));
    }
}

static const char *get_name(ggml_backend_reg_t self) {
    (void)self;
    return "Scoria";
}

static size_t get_device_count(ggml_backend_reg_t self) {
    (void)self;
    return device_count;
}

static ggml_backend_dev_t get_device(ggml_backend_reg_t self, size_t index) {
    (void)self;
    return index < device_count ? &devices[index].ggml : NULL;
}

static void *get_proc_address(ggml_backend_reg_t self, const char *name) {
    (void)self;
    return strcmp(name, "ggml_backend_comm_init") == 0               ? (void *)communicator_create
           : strcmp(name, "ggml_backend_comm_allreduce_tensor") == 0 ? (void *)communicator_all_reduce
           : strcmp(name, "ggml_backend_comm_free") == 0             ? (void *)communicator_destroy
                                                                     : NULL;
}

static void start(void) {
    host_matches = check_host();
    if (host_matches) {
        log_set_sink(log_through_ggml);
        registry = (struct ggml_backend_reg){.api_version = GGML_BACKEND_API_VERSION,
                                             .iface = {.get_name = get_name,
                                                       .get_device_count = get_device_count,
                                                       .get_device = get_device,
                                                       .get_proc_address = get_proc_address}};
        find_devices();
    }
}

int ggml_backend_score(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return host_matches;
}

ggml_backend_reg_t ggml_backend_init(void) {
    return ggml_backend_score() ? &registry : NULL;
}

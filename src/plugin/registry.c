// The plug-in's entry points: they find the program's ggml, check it, and list the devices.
#include <stdio.h>
#include <string.h>

#include "abi/release.h"
#include "base/log.h"
#include "base/text.h"
#include "ggml-impl.h"
#include "plugin/all_reduce.h"
#include "plugin/launch.h"
#include "plugin/plugin.h"
#include "plugin/used_kernels.h"
#include "select/selector.h"

static struct ggml_backend_reg registry;
static struct device devices[SETTINGS_MAX_DEVICES];
static size_t device_count;
static const void *_Atomic caller; // an address in the code that is loading the plug-in

static void log_through_ggml(enum log_level level, const char *line) {
    static const enum ggml_log_level levels[] = {[LOG_DEBUG] = GGML_LOG_LEVEL_DEBUG,
                                                 [LOG_INFO] = GGML_LOG_LEVEL_INFO,
                                                 [LOG_WARNING] = GGML_LOG_LEVEL_WARN,
                                                 [LOG_ERROR] = GGML_LOG_LEVEL_ERROR};
    ggml_log_internal(levels[level], "scoria: %s\n", line);
}

// The caller is in libggml, or whatever that is called here. On Windows it does not lead to ggml-base.
static const struct layout *open_ggml(void) {
    struct error cause = {0};
    struct library *libraries[] = {library_of_program(), library_at(caller),
                                   library_loaded(OS_LIBRARY("ggml-base"))};
    const struct layout *layout =
        release_open(libraries, COUNT_OF(libraries), &cause) ? layout_find(&cause) : NULL;
    if (!layout) {
        log_line(LOG_ERROR,
                 "cannot run in this program: %s. Use llama.cpp " RELEASE_OLDEST " to " RELEASE_NEWEST
                 " with shared libraries, or for a later one update Scoria or build it with: "
                 "make plugin LLAMA_CPP_SOURCE=/path/to/llama.cpp",
                 cause.text);
    }
    return layout;
}

// Whether this copy has a name under which ggml finds it beside a program.
static bool is_drop_in(char own[OS_PATH_BYTES]) {
    return library_path(&registry, own) && text_starts_with(path_name(own), OS_LIBRARY_START "ggml-vulkan-");
}

// Such a copy gives way to another that the user names.
static bool is_overruled(void) {
    char own[OS_PATH_BYTES], own_file[OS_PATH_BYTES], named[OS_PATH_BYTES], named_file[OS_PATH_BYTES];
    return is_drop_in(own) && os_absolute_path(own, own_file) &&
           os_path_variable("GGML_BACKEND_PATH", named) && os_absolute_path(named, named_file) &&
           strstr(path_name(named), "scoria") && strcmp(named_file, own_file) != 0;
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
        log_set_sink(launch_is_watching() ? NULL : log_through_ggml); // the program is about to end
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
           : strcmp(name, USED_KERNELS_FUNCTION) == 0                ? (void *)used_kernels
                                                                     : NULL;
}

// ggml closes a library between asking for its score and loading it, so the plug-in holds itself open.
static void start(void) {
    if (!library_at(&registry) || is_overruled()) {
        return;
    }
    const struct layout *layout = open_ggml();
    if (layout) {
        log_set_sink(log_through_ggml);
        registry = (struct ggml_backend_reg){.api_version = layout->api_version,
                                             .iface = {.get_name = get_name,
                                                       .get_device_count = get_device_count,
                                                       .get_device = get_device,
                                                       .get_proc_address = get_proc_address}};
        find_devices();
    }
    if (device_count == 0) {
        launch_report_failure();
    }
}

static bool has_devices(const void *return_address) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    caller = return_address;
    pthread_once(&once, start);
    return device_count > 0;
}

static bool has_gpu(ggml_backend_reg_t other) {
    bool found = false;
    for (size_t i = 0; i < ggml_backend_reg_dev_count(other); i++) {
        const enum ggml_backend_dev_type type = ggml_backend_dev_type(ggml_backend_reg_dev_get(other, i));
        found |= type == GGML_BACKEND_DEVICE_TYPE_GPU || type == GGML_BACKEND_DEVICE_TYPE_IGPU;
    }
    return found;
}

// Of two backends for one GPU, a program that names no device takes the first. So the others go to the end of
// ggml's list, where they can still be named.
static void go_first(void) {
    const size_t earlier = ggml_backend_reg_count();
    ggml_backend_register(&registry);
    for (size_t i = 0, place = 0; i < earlier; i++) {
        ggml_backend_reg_t other = ggml_backend_reg_get(place);
        if (other != &registry && has_gpu(other) && library_at((const void *)other->iface.get_name)) {
            ggml_backend_unload(other); // its library stays, since library_at has it open too
            ggml_backend_register(other);
        } else {
            place++;
        }
    }
}

// Under a name that starts with ggml-vulkan-, any score above 0 takes the place of ggml-vulkan, and 0 leaves
// that to do the work.
int ggml_backend_score(void) {
    return has_devices(__builtin_return_address(0));
}

ggml_backend_reg_t ggml_backend_init(void) {
    if (!has_devices(__builtin_return_address(0))) {
        return NULL;
    }
    launch_report_loading();
    char own[OS_PATH_BYTES];
    if (launch_is_watching() || is_drop_in(own)) {
        go_first();
    }
    return &registry;
}

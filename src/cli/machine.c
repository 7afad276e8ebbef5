#include "cli/machine.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "select/selector.h"

#define PLUGIN_FILE OS_LIBRARY("ggml-scoria")
#define INSTALLED_PLUGIN "../lib/scoria/" PLUGIN_FILE

bool machine_find_plugin(char path[OS_PATH_BYTES], struct error *error) {
    char folder[OS_PATH_BYTES], installed[OS_PATH_BYTES];
    if (!os_program_path(folder)) {
        return error_set(error, "cannot find this program's own folder: %s", strerror(errno));
    }
    text_format(path, OS_PATH_BYTES, "%s/" PLUGIN_FILE, path_cut_name(folder));
    if (access(path, R_OK) == 0) {
        return true;
    }
    const int cause = errno;
    TEXT_FORMAT(installed, "%s/" INSTALLED_PLUGIN, folder);
    return (access(installed, R_OK) == 0 && os_absolute_path(path_cut_name(installed), path) &&
            text_append(path, OS_PATH_BYTES, "/" PLUGIN_FILE)) ||
           error_set(error,
                     "the plug-in must lie beside this program or at " INSTALLED_PLUGIN
                     ", but %s/" PLUGIN_FILE ": %s",
                     folder, strerror(cause));
}

bool machine_name_plugin(struct error *error) {
    char path[OS_PATH_BYTES];
    if (!machine_find_plugin(path, error)) {
        return false;
    }
    os_path_for_any_program(path_cut_name(path));
    TEXT_APPEND(path, "/" PLUGIN_FILE);
    return os_set_variable("GGML_BACKEND_PATH", path) || error_set(error, "cannot set GGML_BACKEND_PATH");
}

bool machine_find_caps(const char *description, struct gpu_caps *caps) {
    struct gpu_instance *instance = gpu_instance_create(&(struct settings){0}, &(struct error){0});
    bool is_found = false;
    for (size_t i = 0; instance && !is_found && i < gpu_instance_device_count(instance); i++) {
        *caps = *gpu_device_caps(gpu_instance_device(instance, i));
        is_found = strstr(description, caps->name) != NULL;
    }
    if (instance) {
        gpu_instance_destroy(instance);
    }
    return is_found;
}

bool machine_read_settings(struct machine *machine, struct error *error) {
    *machine = (struct machine){0};
    return settings_read(&machine->settings, error) && selector_check_settings(&machine->settings, error);
}

bool machine_start(struct machine *machine, struct error *error) {
    machine->instance = gpu_instance_create(&machine->settings, error);
    if (machine->instance) {
        machine->offered_count = gpu_instance_select(machine->instance, machine->offered, error);
    }
    return machine->offered_count > 0;
}

bool machine_open(struct machine *machine, struct error *error) {
    return machine_read_settings(machine, error) && machine_start(machine, error);
}

void machine_close(struct machine *machine) {
    if (machine->instance) {
        gpu_instance_destroy(machine->instance);
    }
}

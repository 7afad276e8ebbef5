#include "cli/machine.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "select/selector.h"

bool machine_find_plugin(char path[PLUGIN_PATH_BYTES], struct error *error) {
    if (!realpath("/proc/self/exe", path)) {
        return error_set(error, "cannot find this program's own folder: %s", strerror(errno));
    }
    char *name = strrchr(path, '/') + 1;
    memcpy(name, PLUGIN_FILE, sizeof PLUGIN_FILE);
    if (access(path, R_OK) == 0) {
        return true;
    }
    const int cause = errno;
    memcpy(name, INSTALLED_PLUGIN, sizeof INSTALLED_PLUGIN);
    return access(path, R_OK) == 0 ||
           error_set(error,
                     "the plug-in must lie beside this program or at " INSTALLED_PLUGIN
                     ", but %.*s" PLUGIN_FILE ": %s",
                     (int)(name - path), path, strerror(cause));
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

#include "cli/machine.h"

bool machine_open(struct machine *machine, struct error *error) {
    *machine = (struct machine){0};
    if (settings_read(&machine->settings, error)) {
        machine->instance = gpu_instance_create(&machine->settings, error);
    }
    if (machine->instance) {
        machine->offered_count = gpu_instance_select(machine->instance, machine->offered, error);
    }
    return machine->offered_count > 0;
}

void machine_close(struct machine *machine) {
    if (machine->instance) {
        gpu_instance_destroy(machine->instance);
    }
}

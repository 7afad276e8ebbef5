// scoria devices
#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/machine.h"

static const char *const kind_names[] = {
    [GPU_DISCRETE] = "discrete GPU", [GPU_INTEGRATED] = "integrated GPU", [GPU_SOFTWARE] = "software"};

// Returns whether the device has one.
static bool print_name_in_llama(const struct machine *machine, const struct gpu_device *device,
                                size_t index) {
    for (size_t i = 0; i < machine->offered_count; i++) {
        if (machine->offered[i] == device) {
            printf("  name:     Scoria%zu\n", i);
            return true;
        }
    }
    printf("  name:     none; SCORIA_DEVICES=%zu selects it\n", index);
    return false;
}

static void print_tier(const struct gpu_caps *caps) {
    printf("  tier:     %s", gpu_tier_name(caps->tier));
    if (caps->tier == GPU_TIER_COOPMAT) {
        printf(" %" PRIu32 "x%" PRIu32 "x%" PRIu32, caps->matrix.m, caps->matrix.n, caps->matrix.k);
    }
    printf(", subgroups of %" PRIu32 "\n", caps->limits.subgroup_size);
}

static void print_device(const struct machine *machine, size_t index) {
    struct gpu_device *device = gpu_instance_device(machine->instance, index);
    const struct gpu_caps *caps = gpu_device_caps(device);
    printf("%zu: %s\n", index, caps->name);
    printf("  type:     %s%s%s\n", kind_names[caps->kind], *caps->pci_address ? " at " : "",
           caps->pci_address);
    printf("  driver:   %s\n", caps->driver);
    if (error_is_set(&caps->unusable)) {
        printf("  unusable: %s\n", caps->unusable.text);
        return;
    }

    uint64_t free_bytes = 0;
    uint64_t total_bytes = 0;
    gpu_device_memory(device, &free_bytes, &total_bytes);
    printf("  memory:   %" PRIu64 " MiB, %" PRIu64 " MiB free\n", total_bytes / MIB, free_bytes / MIB);
    print_tier(caps);
    print_name_in_llama(machine, device, index);
}

int command_devices(char **arguments) {
    if (arguments[0]) {
        log_line(LOG_ERROR, "devices takes no arguments, but got '%s'", arguments[0]);
        return STATUS_USAGE;
    }

    struct machine machine;
    struct error error = {0};
    const bool any_offered = machine_open(&machine, &error);
    for (size_t i = 0; machine.instance && i < gpu_instance_device_count(machine.instance); i++) {
        print_device(&machine, i);
    }
    machine_close(&machine);

    if (!any_offered) {
        (void)fflush(stdout);
        log_line(LOG_ERROR, "%s", error.text);
    }
    return any_offered ? EXIT_SUCCESS : EXIT_FAILURE;
}

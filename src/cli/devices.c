// scoria devices
#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/machine.h"
#include "ops/delta/variants.h"
#include "ops/table.h"
#include "select/selector.h"

// The linear-attention layers of Qwen3.5 9B and 35B.
#define CROSSOVER_HEADS 32
#define CROSSOVER_HEAD_SIZE 128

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

static void print_matrices(const struct gpu_caps *caps) {
    static const char *const types[] = {
        [GPU_MATRIX_F16] = "f16", [GPU_MATRIX_BF16] = "bf16", [GPU_MATRIX_INT8] = "int8"};
    for (uint32_t i = 0; i < caps->matrix_count; i++) {
        const struct gpu_matrix_shape *shape = &caps->matrices[i];
        printf("%s%s %" PRIu32 "x%" PRIu32 "x%" PRIu32 "%s", i ? ", " : "  matrices: ", types[shape->type],
               shape->m, shape->n, shape->k, i + 1 == caps->matrix_count ? "\n" : "");
    }
}

// The fewest tokens from which the chunked delta net is the fastest, or 0 if it never is.
static bool find_crossover(struct selector *selector, uint32_t *crossover, struct error *error) {
    for (uint32_t tokens = DELTA_MOST_TIMED_TOKENS; tokens > MAX_FIXED_TOKENS; tokens /= 2) {
        const struct tuning_key key = delta_tuning_key(false, CROSSOVER_HEAD_SIZE, CROSSOVER_HEADS, tokens);
        struct ranking ranking;
        if (!selector_rank(selector, &delta_family, &key, &ranking, error)) {
            return false;
        }
        size_t place = 0;
        while (place < ranking.count && !delta_is_chunked(&delta_family.variants[ranking.variants[place]])) {
            place++;
        }
        if (place == ranking.count) {
            return error_set(error, "the chunked kernels do not run on this device");
        }
        if (place > 0) {
            break;
        }
        *crossover = tokens / 2 + 1;
    }
    return true;
}

static bool measure_crossover(struct gpu_device *device, uint32_t *crossover, struct error *error) {
    struct selector *selector = selector_create(device, error);
    const bool ok = selector && find_crossover(selector, crossover, error);
    selector_destroy(selector);
    return ok;
}

static void print_crossover(struct gpu_device *device) {
    const struct gpu_caps *caps = gpu_device_caps(device);
    struct error error = {0};
    uint32_t tokens = 0;
    // Measuring may log, so it comes before the line begins.
    if (!delta_may_chunk(caps)) {
        printf("  chunked:  never, on this tier\n");
    } else if (gpu_device_settings(device)->tuning_off) {
        printf("  chunked:  never, with SCORIA_TUNING=off\n");
    } else if (caps->kind == GPU_SOFTWARE && !gpu_device_settings(device)->tunes_software) {
        printf("  chunked:  not measured here, which is slow on a software device\n");
    } else if (!measure_crossover(device, &tokens, &error)) {
        printf("  chunked:  not measured: %s\n", error.text);
    } else {
        printf("  chunked:  ");
        if (tokens) {
            printf("from %" PRIu32 " tokens", tokens);
        } else {
            printf("never faster");
        }
        printf(", for a delta net of %d heads of %d\n", CROSSOVER_HEADS, CROSSOVER_HEAD_SIZE);
    }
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
    print_matrices(caps);
    if (print_name_in_llama(machine, device, index)) {
        print_crossover(device);
    }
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

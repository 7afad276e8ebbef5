// scoria devices
#include <inttypes.h>
#include <stdio.h>

#include "base/json.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/llama_cpp.h"
#include "cli/machine.h"
#include "cli/options.h"
#include "ops/delta/variants.h"
#include "ops/table.h"
#include "select/selector.h"

// The linear-attention layers of Qwen3.5 9B and 35B.
#define CROSSOVER_HEADS 32
#define CROSSOVER_HEAD_SIZE 128

static const char *const kind_names[] = {
    [GPU_DISCRETE] = "discrete GPU", [GPU_INTEGRATED] = "integrated GPU", [GPU_SOFTWARE] = "software"};

static const char *const matrix_types[] = {
    [GPU_MATRIX_F16] = "f16", [GPU_MATRIX_BF16] = "bf16", [GPU_MATRIX_INT8] = "int8"};

// What is found out about a usable device.
struct survey {
    uint64_t free_bytes, total_bytes;
    char name[16];     // in llama.cpp; empty if it is not offered
    char chunked[400]; // empty then too
};

static void print_tier(const struct gpu_caps *caps) {
    printf("  tier:     %s", gpu_tier_name(caps->tier));
    if (caps->tier == GPU_TIER_COOPMAT) {
        printf(" %" PRIu32 "x%" PRIu32 "x%" PRIu32, caps->matrix.m, caps->matrix.n, caps->matrix.k);
    }
    printf(", subgroups of %" PRIu32 "\n", caps->limits.subgroup_size);
}

static void print_matrices(const struct gpu_caps *caps) {
    for (uint32_t i = 0; i < caps->matrix_count; i++) {
        const struct gpu_matrix_shape *shape = &caps->matrices[i];
        printf("%s%s %" PRIu32 "x%" PRIu32 "x%" PRIu32 "%s",
               i ? ", " : "  matrices: ", matrix_types[shape->type], shape->m, shape->n, shape->k,
               i + 1 == caps->matrix_count ? "\n" : "");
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

// The self-tests build their cases with ggml.
static bool measure_crossover(struct gpu_device *device, uint32_t *crossover, struct error *error) {
    static char folder[OS_PATH_BYTES];
    static bool has_ggml;
    has_ggml = has_ggml || llama_cpp_open(NULL, PREFER_BUNDLED, folder, error);
    struct selector *selector = has_ggml ? selector_create(device, error) : NULL;
    const bool ok = selector && find_crossover(selector, crossover, error);
    selector_destroy(selector);
    return ok;
}

static void describe_crossover(struct gpu_device *device, struct survey *survey) {
    const struct gpu_caps *caps = gpu_device_caps(device);
    struct error error = {0};
    uint32_t tokens = 0;
    if (!delta_may_chunk(caps)) {
        TEXT_FORMAT(survey->chunked, "never, on this tier");
    } else if (gpu_device_settings(device)->tuning_off) {
        TEXT_FORMAT(survey->chunked, "never, with SCORIA_TUNING=off");
    } else if (caps->kind == GPU_SOFTWARE && !gpu_device_settings(device)->tunes_software) {
        TEXT_FORMAT(survey->chunked, "not measured here, which is slow on a software device");
    } else if (!measure_crossover(device, &tokens, &error)) {
        TEXT_FORMAT(survey->chunked, "not measured: %s", error.text);
    } else {
        TEXT_FORMAT(survey->chunked, tokens ? "from %" PRIu32 " tokens" : "never faster", tokens);
        TEXT_APPEND(survey->chunked, ", for a delta net of %d heads of %d", CROSSOVER_HEADS,
                    CROSSOVER_HEAD_SIZE);
    }
}

static struct survey survey_device(const struct machine *machine, struct gpu_device *device) {
    struct survey survey = {0};
    gpu_device_memory(device, &survey.free_bytes, &survey.total_bytes);
    for (size_t i = 0; !*survey.name && i < machine->offered_count; i++) {
        if (machine->offered[i] == device) {
            TEXT_FORMAT(survey.name, "Scoria%zu", i);
            progress_show(i + 1, machine->offered_count, "measuring");
            describe_crossover(device, &survey);
            progress_clear();
        }
    }
    return survey;
}

// `survey` is NULL for a device that is unusable.
static void print_device(size_t index, const struct gpu_caps *caps, const struct survey *survey) {
    printf("%zu: %s\n", index, caps->name);
    printf("  type:     %s%s%s\n", kind_names[caps->kind], *caps->pci_address ? " at " : "",
           caps->pci_address);
    printf("  driver:   %s\n", caps->driver);
    if (!survey) {
        printf("  unusable: %s\n", caps->unusable.text);
        return;
    }
    printf("  memory:   %" PRIu64 " MiB, %" PRIu64 " MiB free\n", survey->total_bytes / MIB,
           survey->free_bytes / MIB);
    print_tier(caps);
    print_matrices(caps);
    if (*survey->name) {
        printf("  name:     %s\n  chunked:  %s\n", survey->name, survey->chunked);
    } else {
        printf("  name:     none; SCORIA_DEVICES=%zu selects it\n", index);
    }
}

static void write_device(struct json *json, size_t index, const struct gpu_caps *caps,
                         const struct survey *survey) {
    json_open(json, NULL, '{');
    json_integer(json, "index", index);
    json_string(json, "description", caps->name);
    json_string(json, "type", kind_names[caps->kind]);
    json_string(json, "pci_address", caps->pci_address);
    json_string(json, "driver", caps->driver);
    json_string(json, "unusable", caps->unusable.text);
    if (survey) {
        json_integer(json, "memory", survey->total_bytes);
        json_integer(json, "free_memory", survey->free_bytes);
        json_string(json, "tier", gpu_tier_name(caps->tier));
        json_integer(json, "subgroup_size", caps->limits.subgroup_size);
        json_open(json, "matrices", '[');
        for (const struct gpu_matrix_shape *shape = caps->matrices;
             shape < caps->matrices + caps->matrix_count; shape++) {
            json_open(json, NULL, '{');
            json_string(json, "type", matrix_types[shape->type]);
            json_integer(json, "m", shape->m);
            json_integer(json, "n", shape->n);
            json_integer(json, "k", shape->k);
            json_close(json, '}');
        }
        json_close(json, ']');
        json_string(json, "name", survey->name);
        json_string(json, "chunked", survey->chunked);
    }
    json_close(json, '}');
}

// As JSON, unless `json` is NULL.
static void list_devices(const struct machine *machine, struct json *json) {
    for (size_t i = 0; machine->instance && i < gpu_instance_device_count(machine->instance); i++) {
        struct gpu_device *device = gpu_instance_device(machine->instance, i);
        const struct gpu_caps *caps = gpu_device_caps(device);
        const bool is_usable = !error_is_set(&caps->unusable);
        const struct survey survey = is_usable ? survey_device(machine, device) : (struct survey){0};
        if (json) {
            write_device(json, i, caps, is_usable ? &survey : NULL);
        } else {
            print_device(i, caps, is_usable ? &survey : NULL);
        }
    }
}

int command_devices(int argc, char **argv) {
    bool wants_json = false;
    const int status =
        options_read(argc, argv,
                     (struct command_line){
                         "scoria devices [--json]\n"
                         "Lists each Vulkan device with its driver, memory and tier, or why it is unusable.",
                         (struct command_option[]){JSON_OPTION(&wants_json), {0}},
                         "The status is 0 if Scoria would offer a device, and otherwise 1."});
    if (status != OPTIONS_READ) {
        return status;
    }

    struct machine machine;
    struct error error = {0};
    const bool any_offered = machine_open(&machine, &error);
    if (wants_json) {
        struct json json = {stdout};
        json_open(&json, NULL, '{');
        json_open(&json, "devices", '[');
        list_devices(&machine, &json);
        json_close(&json, ']');
        json_close(&json, '}');
        putchar('\n');
    } else {
        list_devices(&machine, NULL);
    }
    machine_close(&machine);

    if (!any_offered) {
        (void)fflush(stdout);
        log_line(LOG_ERROR, "%s", error.text);
    }
    return any_offered ? EXIT_SUCCESS : EXIT_FAILURE;
}

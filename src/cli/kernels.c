// scoria kernels. Only its child processes start Vulkan, which does not survive a fork.
#include <getopt.h>
#include <regex.h>
#include <strings.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os.h"
#include "cli/children.h"
#include "cli/commands.h"
#include "cli/kernel_report.h"
#include "cli/kernel_sources.h"
#include "cli/machine.h"
#include "cli/options.h"
#include "debug/known_layouts.h"
#include "kernel/formats/list.h"
#include "plugin/described.h"
#include "select/tile_layout.h"

#define USUAL_JOBS 8
#define USUAL_TIMEOUT_SECONDS 300

#define OR_FORMAT(stem, type) | TYPE_BIT(GGML_TYPE_##type)
#define WEIGHT_TYPES (0 FORMATS(OR_FORMAT))

static const char usage[] =
    "usage: scoria kernels [OPTION...]\n"
    "Compiles the kernels that Scoria0 would be offered, and prints its driver's statistics. None is run.\n"
    "\n"
    "  --model FILE.gguf  this model's, at 1, 4, 64 and 512 tokens and at depths 0 and 4096\n"
    "                     (default: those of built-in graphs, which reach every kernel and variant)\n"
    "  --type TYPE,...    of the built-in graphs' weights and KV caches; graphs with neither count as f32\n"
    "                     (default: all). With --model, of its KV cache (default: f16)\n"
    "  --match REGEX      only kernels whose name or shader matches\n"
    "  --default-only     only kernels that are used before any timing\n"
    "  --list             only list them, and compile none\n"
    "  --jobs N           kernels at once (default: one for each core, up to 8)\n"
    "  --timeout SECONDS  after which the compiler has hung (default: 300)\n"
    "  --json             print JSON\n"
    "\n"
    "The status is 0 if every kernel compiled, 1 if one did not or none could be listed, and 2 for a wrong\n"
    "command line.\n";

struct options {
    const char *model, *type_names, *pattern;
    uint64_t types, jobs, timeout;
    regex_t match;
    bool default_only, list, json, help;
};

struct survey {
    const struct options *options;
    struct kernel_report *report;
    struct machine machine; // each child opens its own
};

static bool read_types(struct options *options, struct error *error) {
    const uint64_t known = options->model ? CACHE_TYPES : WEIGHT_TYPES;
    if (!options->type_names) {
        options->types = options->model ? TYPE_BIT(GGML_TYPE_F16) : known;
        return true;
    }
    for (const char *name = options->type_names; name;
         name = strchr(name, ',') ? strchr(name, ',') + 1 : NULL) {
        const size_t length = strcspn(name, ",");
        uint64_t named = 0;
        for (enum ggml_type type = 0; type < GGML_TYPE_COUNT; type++) {
            const char *own = known & TYPE_BIT(type) ? ggml_type_name(type) : NULL;
            named |= own && strlen(own) == length && strncasecmp(own, name, length) == 0 ? TYPE_BIT(type) : 0;
        }
        if (!named) {
            return error_set(error, "--type holds '%.*s', which is no %s", (int)min_u64(length, 100), name,
                             options->model ? "type of KV cache" : "weight format");
        }
        options->types |= named;
    }
    return true;
}

static bool read_pattern(struct options *options, struct error *error) {
    const int code = regcomp(&options->match, options->pattern, REG_EXTENDED | REG_NOSUB);
    char cause[128] = "";
    regerror(code, &options->match, cause, sizeof cause);
    return code == 0 || error_set(error, "--match is '%s': %s", options->pattern, cause);
}

// On success, the caller frees `match`.
static bool read_options(int argc, char **argv, struct options *options, struct error *error) {
    static const struct option known[] = {
        {"model", required_argument, NULL, 'm'},   {"type", required_argument, NULL, 't'},
        {"match", required_argument, NULL, 'M'},   {"default-only", no_argument, NULL, 'd'},
        {"list", no_argument, NULL, 'l'},          {"jobs", required_argument, NULL, 'j'},
        {"timeout", required_argument, NULL, 'T'}, {"json", no_argument, NULL, 'J'},
        {"help", no_argument, NULL, 'h'},          {0}};
    while (!error_is_set(error) && optind < argc) {
        const char *word = argv[optind];
        switch (getopt_long(argc, argv, "+:h", known, NULL)) {
        case 'm': options->model = optarg; break;
        case 't': options->type_names = optarg; break;
        case 'M': options->pattern = optarg; break;
        case 'd': options->default_only = true; break;
        case 'l': options->list = true; break;
        case 'j': option_read_number("jobs", 1, MAX_CHILDREN, &options->jobs, error); break;
        case 'T': option_read_number("timeout", 1, 86400, &options->timeout, error); break;
        case 'J': options->json = true; break;
        case 'h': options->help = true; break;
        case ':': error_set(error, "%s needs a value", word); break;
        default: error_set(error, "kernels has no option '%s'; see scoria kernels --help", word);
        }
    }
    return !error_is_set(error) && read_types(options, error) && read_pattern(options, error);
}

static void drop_line(enum log_level level, const char *line) {
    (void)level, (void)line;
}

// Scoria0, which stays open until the child ends. NULL on failure.
static struct gpu_device *open_device(struct survey *survey, struct error *error) {
    struct machine *machine = &survey->machine;
    if (!machine->instance) {
        machine_start(machine, error);
    }
    if (!machine->offered_count) {
        error_set(error, "the device is gone");
        return NULL;
    }
    log_set_sink(drop_line); // the report has every failure
    return gpu_device_open(machine->offered[0], error) ? machine->offered[0] : NULL;
}

static void inspect_device(void *context, size_t unused) {
    (void)unused;
    struct survey *survey = context;
    struct kernel_report *report = survey->report;
    struct gpu_device *device = open_device(survey, &report->failure);
    if (!device) {
        return;
    }
    report->caps = *gpu_device_caps(device);
    if (report->caps.tier == GPU_TIER_COOPMAT &&
        tile_layout_find(device, &report->caps.tile_layout, &report->probe_failure)) {
        report->layout_source = report->caps.tile_layout.parts ? LAYOUT_PROBED : LAYOUT_UNKNOWN;
    }
}

// Once the capabilities are known, only the probe was left to do.
static void lose_inspection(void *context, size_t unused, const char *cause) {
    (void)unused;
    struct kernel_report *report = ((struct survey *)context)->report;
    if (*report->caps.name) {
        error_set(&report->probe_failure, "%s", cause);
    } else {
        error_set(&report->failure, "the driver did not start: %s", cause);
    }
}

static bool is_wanted(const struct options *options, const struct listed_kernel *listed) {
    return (listed->is_default || !options->default_only) &&
           (regexec(&options->match, gpu_kernel_name(&listed->kernel), 0, NULL, 0) == 0 ||
            regexec(&options->match, listed->kernel.shader->name, 0, NULL, 0) == 0);
}

// This too is a child's work, since llama.cpp starts threads, and may load a Vulkan backend of its own.
static void list_kernels(void *context, size_t unused) {
    (void)unused;
    const struct options *options = ((struct survey *)context)->options;
    struct kernel_report *report = ((struct survey *)context)->report;
    struct error *error = &report->failure;
    struct kernel_list list = {0};
    ggml_backend_dev_t device = described_device_create(&report->caps, NULL);
    bool ok = !device          ? error_set(error, "out of host memory")
              : options->model ? list_model_kernels(device, options->model, options->types, &list, error)
                               : list_built_in_kernels(device, options->types, &list, error);
    for (size_t i = 0; ok && i < list.count; i++) {
        ok = report->count < MAX_REPORTED_KERNELS ||
             error_set(error, "there are more than %d kernels", MAX_REPORTED_KERNELS);
        if (ok && is_wanted(options, &list.kernels[i])) {
            report->kernels[report->count++].listed = list.kernels[i];
        }
    }
    if (!report->count) {
        error_set(error, "none of the %zu kernels matches", list.count);
    }
    free(list.kernels);
    described_device_destroy(device);
}

static void lose_list(void *context, size_t unused, const char *cause) {
    (void)unused;
    error_set(&((struct survey *)context)->report->failure, "the kernels could not be listed: %s", cause);
}

static void compile_kernel(void *context, size_t index) {
    struct survey *survey = context;
    struct reported_kernel *reported = &survey->report->kernels[index];
    const struct gpu_launch launch = {reported->listed.kernel,
                                      .argument_bytes = reported->listed.argument_bytes};
    struct gpu_device *device = open_device(survey, &reported->cause);
    const bool is_compiled = device && gpu_compile_with_statistics(device, &launch, &reported->statistics,
                                                                   &reported->cause) == GPU_COMPILED;
    reported->status = is_compiled ? KERNEL_OK : KERNEL_FAILED;
}

static void lose_kernel(void *context, size_t index, const char *cause) {
    struct reported_kernel *reported = &((struct survey *)context)->report->kernels[index];
    reported->status = KERNEL_CRASHED;
    reported->statistics.count = 0;
    error_set(&reported->cause, "%s", cause);
}

static bool run_step(struct survey *survey, struct child_tasks tasks) {
    tasks.processes = survey->options->jobs;
    tasks.context = survey;
    return children_run(&tasks, &survey->report->failure) && !error_is_set(&survey->report->failure);
}

static bool fill_report(const struct options *options, struct kernel_report *report) {
    struct survey survey = {options, report};
    const unsigned timeout = (unsigned)options->timeout;
    if (!machine_read_settings(&survey.machine, &report->failure)) {
        return false;
    }
    survey.machine.settings.profile = true; // has the driver keep its statistics
    // Otherwise one crash would deny the rest of its shader's kernels.
    survey.machine.settings.ignores_crashes = true;
    if (!run_step(&survey, (struct child_tasks){1, .timeout_seconds = timeout, .run = inspect_device,
                                                .lose = lose_inspection})) {
        return false;
    }
    if (error_is_set(&report->probe_failure)) {
        report->caps.tile_layout = known_tile_layout(&report->caps);
        report->layout_source = report->caps.tile_layout.parts ? LAYOUT_ASSUMED : LAYOUT_UNKNOWN;
    }
    if (!run_step(&survey, (struct child_tasks){1, .run = list_kernels, .lose = lose_list})) {
        return false;
    }
    if (options->list) {
        return true;
    }
    if (isatty(STDERR_FILENO)) {
        log_line(LOG_INFO, "compiling %zu kernels for %s", report->count, report->caps.name);
    }
    return run_step(&survey, (struct child_tasks){report->count, .timeout_seconds = timeout,
                                                  .run = compile_kernel, .lose = lose_kernel});
}

static int report_kernels(const struct options *options) {
    struct error error = {0};
    struct kernel_report *report = children_share(sizeof *report, &error);
    if (!report) {
        log_line(LOG_ERROR, "%s", error.text);
        return EXIT_FAILURE;
    }
    const bool is_filled = fill_report(options, report);
    if (is_filled) {
        (options->json ? kernel_report_print_json : kernel_report_print)(report);
    } else {
        log_line(LOG_ERROR, "%s", report->failure.text);
    }
    const bool ok =
        is_filled && kernel_report_count(report, options->list ? KERNEL_LISTED : KERNEL_OK) == report->count;
    children_unshare(report, sizeof *report);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_kernels(int argc, char **argv) {
    struct options options = {
        .pattern = ".", .jobs = min_u64(os_processor_count(), USUAL_JOBS), .timeout = USUAL_TIMEOUT_SECONDS};
    struct error error = {0};
    if (!read_options(argc, argv, &options, &error)) {
        log_line(LOG_ERROR, "%s", error.text);
        return STATUS_USAGE;
    }
    int status = EXIT_SUCCESS;
    if (options.help) {
        (void)fputs(usage, stdout);
    } else {
        status = report_kernels(&options);
    }
    regfree(&options.match);
    return status;
}

// scoria kernels
#include <strings.h>

#include "base/log.h"
#include "base/pattern.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/children.h"
#include "cli/commands.h"
#include "cli/kernel_sources.h"
#include "cli/kernel_worker.h"
#include "cli/llama_cpp.h"
#include "cli/machine.h"
#include "cli/options.h"
#include "debug/known_layouts.h"
#include "kernel/types.h"

#define USUAL_JOBS 8
#define USUAL_TIMEOUT_SECONDS 300

struct options {
    const char *model, *type_names, *pattern, *llama_cpp;
    uint64_t jobs, timeout;
    bool default_only, list, json;
};

struct survey {
    const struct options *options;
    struct pattern *match;
    struct kernel_task task;
    struct kernel_report report;
};

static int read_options(int argc, char **argv, struct options *o) {
    const struct command_option known[] = {
        {"model", "FILE.gguf",
         "this model's, at 1, 4, 64 and 512 tokens and at depths 0 and 4096\n"
         "(default: those of built-in graphs, which reach every kernel and variant)",
         .text = &o->model},
        {"type", "TYPE,...",
         "of the built-in graphs' weights and KV caches; graphs with neither count as f32\n"
         "(default: all). With --model, of its KV cache (default: f16)",
         .text = &o->type_names},
        {"match", "REGEX", "only kernels whose name or shader matches", .text = &o->pattern},
        {"default-only", NULL, "only kernels that are used before any timing", .flag = &o->default_only},
        {"list", NULL, "only list them, and compile none", .flag = &o->list},
        {"jobs", "N", "kernels at once (default: one for each core, up to 8)", .number = &o->jobs, 1,
         MAX_CHILDREN},
        {"timeout", "SECONDS", "after which the compiler has hung (default: 300)", .number = &o->timeout, 1,
         86400},
        LLAMA_CPP_OPTION(&o->llama_cpp, BUNDLED_FIRST),
        JSON_OPTION(&o->json),
        {0}};
    return options_read(argc, argv,
                        (struct command_line){"scoria kernels [OPTION...]\n"
                                              "Compiles the kernels that Scoria0 would be offered, and "
                                              "prints its driver's statistics. None is run.",
                                              known,
                                              "The status is 0 if every kernel compiled, 1 if one did not or "
                                              "none could be listed, and 2 for a wrong\n"
                                              "command line."});
}

static bool read_types(const struct options *options, uint64_t *types, struct error *error) {
    uint64_t known = 0;
    for (enum ggml_type type = 0; type < TYPE_BITS; type++) {
        known |= type_format_index(type) >= 0 ? TYPE_BIT(type) : 0;
    }
    known &= options->model ? CACHE_TYPES : known;
    *types = options->type_names ? 0 : options->model ? TYPE_BIT(GGML_TYPE_F16) : known;
    for (const char *name = options->type_names; name;
         name = strchr(name, ',') ? strchr(name, ',') + 1 : NULL) {
        const size_t length = strcspn(name, ",");
        uint64_t named = 0;
        for (enum ggml_type type = 0; type < TYPE_BITS; type++) {
            const char *own = known & TYPE_BIT(type) ? ggml_type_name(type) : NULL;
            named |= own && strlen(own) == length && strncasecmp(own, name, length) == 0 ? TYPE_BIT(type) : 0;
        }
        if (!named) {
            return error_set(error, "--type holds '%.*s', which is no %s", (int)min_u64(length, 100), name,
                             options->model ? "type of KV cache" : "weight format");
        }
        *types |= named;
    }
    return true;
}

#define RECEIVE(value) channel_receive(child, &(value), sizeof(value))

static bool ask(void *context, size_t index, channel child) {
    struct survey *survey = context;
    if (survey->task.kind == TASK_COMPILE) {
        survey->task.kernel = survey->report.kernels[index].listed;
        progress_show(index + 1, survey->report.count, gpu_kernel_name(&survey->task.kernel.kernel));
        kernel_pack(&survey->task.kernel.kernel);
    }
    return channel_send(child, &survey->task, sizeof survey->task);
}

static bool take_inspection(void *context, size_t unused, channel child) {
    (void)unused;
    struct survey *survey = context;
    struct kernel_report *report = &survey->report;
    return RECEIVE(report->failure) &&
           (error_is_set(&report->failure) ||
            (RECEIVE(report->caps) && channel_await(child, (double)survey->options->timeout) &&
             RECEIVE(report->probe_failure) && RECEIVE(report->caps)));
}

// Once the capabilities are known, only the probe was left to do.
static void lose_inspection(void *context, size_t unused, const char *cause) {
    (void)unused;
    struct kernel_report *report = &((struct survey *)context)->report;
    if (*report->caps.name) {
        error_set(&report->probe_failure, "%s", cause);
    } else {
        error_set(&report->failure, "the driver did not start: %s", cause);
    }
}

static bool is_wanted(const struct survey *survey, const struct listed_kernel *listed) {
    return (listed->is_default || !survey->options->default_only) &&
           (pattern_matches(survey->match, gpu_kernel_name(&listed->kernel)) ||
            pattern_matches(survey->match, listed->kernel.shader->name));
}

static bool take_list(void *context, size_t unused, channel child) {
    (void)unused;
    struct survey *survey = context;
    struct kernel_report *report = &survey->report;
    size_t count = 0;
    bool ok = RECEIVE(report->failure) && RECEIVE(count);
    report->kernels = calloc(count + 1, sizeof *report->kernels);
    if (!report->kernels) {
        return error_set(&report->failure, "out of host memory");
    }
    for (size_t i = 0; ok && i < count; i++) {
        struct listed_kernel *listed = &report->kernels[report->count].listed;
        ok = RECEIVE(*listed);
        kernel_unpack(&listed->kernel);
        report->count += ok && is_wanted(survey, listed);
    }
    if (ok && !report->count) {
        error_set(&report->failure, "none of the %zu kernels matches", count);
    }
    return ok;
}

static void lose_list(void *context, size_t unused, const char *cause) {
    (void)unused;
    error_set(&((struct survey *)context)->report.failure, "the kernels could not be listed: %s", cause);
}

static bool take_kernel(void *context, size_t index, channel child) {
    struct reported_kernel *reported = &((struct survey *)context)->report.kernels[index], answer;
    if (!RECEIVE(answer)) {
        return false;
    }
    answer.listed = reported->listed;
    *reported = answer;
    return true;
}

static void lose_kernel(void *context, size_t index, const char *cause) {
    struct reported_kernel *reported = &((struct survey *)context)->report.kernels[index];
    reported->status = KERNEL_CRASHED;
    error_set(&reported->cause, "%s", cause);
}

static bool run_step(struct survey *survey, struct child_tasks tasks) {
    tasks.processes = survey->options->jobs;
    tasks.arguments = (const char *const[]){"kernels", KERNEL_WORKER_FLAG, NULL};
    tasks.context = survey;
    tasks.ask = ask;
    return children_run(&tasks, &survey->report.failure) && !error_is_set(&survey->report.failure);
}

static bool fill_report(struct survey *survey) {
    struct kernel_report *report = &survey->report;
    const unsigned timeout = (unsigned)survey->options->timeout;
    survey->task.kind = TASK_INSPECT;
    if (!machine_read_settings(&(struct machine){0}, &report->failure) ||
        !run_step(survey, (struct child_tasks){1, .timeout_seconds = timeout, .take_answer = take_inspection,
                                               .lose = lose_inspection})) {
        return false;
    }
    const bool is_assumed = error_is_set(&report->probe_failure);
    report->caps.tile_layout = is_assumed ? known_tile_layout(&report->caps) : report->caps.tile_layout;
    report->layout_source = !report->caps.tile_layout.parts ? LAYOUT_UNKNOWN
                            : is_assumed                    ? LAYOUT_ASSUMED
                                                            : LAYOUT_PROBED;

    survey->task.kind = TASK_LIST;
    survey->task.caps = report->caps;
    if (!run_step(survey, (struct child_tasks){1, .take_answer = take_list, .lose = lose_list})) {
        return false;
    }
    survey->task.kind = TASK_COMPILE;
    return survey->options->list ||
           run_step(survey, (struct child_tasks){report->count, .timeout_seconds = timeout,
                                                 .take_answer = take_kernel, .lose = lose_kernel});
}

static int report_kernels(struct survey *survey) {
    const struct options *options = survey->options;
    struct kernel_report *report = &survey->report;
    struct error wrong_type = {0};
    TEXT_FORMAT(survey->task.model, "%s", options->model ? options->model : "");
    const bool is_open =
        llama_cpp_open(options->llama_cpp, PREFER_BUNDLED, survey->task.llama_folder, &report->failure);
    if (is_open && !read_types(options, &survey->task.types, &wrong_type)) {
        return options_refuse("%s", wrong_type.text);
    }
    const bool is_filled = is_open && fill_report(survey);
    progress_clear();
    if (!is_filled) {
        log_line(LOG_ERROR, "%s", report->failure.text);
        return EXIT_FAILURE;
    }
    (options->json ? kernel_report_print_json : kernel_report_print)(report);
    const size_t good = kernel_report_count(report, options->list ? KERNEL_LISTED : KERNEL_OK);
    return good == report->count ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_kernels(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], KERNEL_WORKER_FLAG) == 0) {
        return kernel_worker_run();
    }
    struct options options = {
        .pattern = ".", .jobs = min_u64(os_processor_count(), USUAL_JOBS), .timeout = USUAL_TIMEOUT_SECONDS};
    int status = read_options(argc, argv, &options);
    if (status != OPTIONS_READ) {
        return status;
    }
    struct error cause = {0};
    struct survey survey = {&options, pattern_create(options.pattern, &cause)};
    status = survey.match ? report_kernels(&survey)
                          : options_refuse("--match is '%s': %s", options.pattern, cause.text);
    pattern_destroy(survey.match);
    free(survey.report.kernels);
    return status;
}

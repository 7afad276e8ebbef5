// scoria check
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os.h"
#include "check/model.h"
#include "check/report.h"
#include "cli/commands.h"
#include "cli/machine.h"
#include "cli/options.h"

#define USUAL_JOBS 8
#define USUAL_TIMEOUT_SECONDS 120

static const char usage[] =
    "usage: scoria check [OPTION...]\n"
    "Tests a ggml device with seeded cases, shrinks those that fail, and prints a Markdown report.\n"
    "\n"
    "  --backend FILE.so  the backend to load (default: Scoria)\n"
    "  --device NAME      such as Scoria1, Vulkan0 or CPU (default: the backend's first)\n"
    "  --op OP            only this op or fused group\n"
    "  --seed N           (default: a new one, which is printed)\n"
    "  --cases N          for each op (default: 4 to 58, by op)\n"
    "  --case CASE        only this case, as a report prints it\n"
    "  --model FILE.gguf  this model's own nodes, in place of drawn cases\n"
    "  --tokens N         in the model's prompt (default: 32)\n"
    "  --jobs N           cases at once (default: one for each core, up to 8; one with --model)\n"
    "  --timeout SECONDS  after which a case has hung (default: 120)\n"
    "  --json             print JSON\n"
    "  --strict           let warnings fail the run\n"
    "  --list             print each op's parameters and their values\n"
    "\n"
    "The status is 0 if nothing was wrong, 1 if a case was wrong or crashed or all were declined or\n"
    "unchecked, and 2 if the check could not run.\n";

struct options {
    const char *backend, *device, *op, *test_case, *model;
    uint64_t seed, cases, tokens, jobs, timeout;
    bool json, strict, list, help;
};

static bool read_options(int argc, char **argv, struct options *options, struct error *error) {
    static const struct option known[] = {{"backend", required_argument, NULL, 'b'},
                                          {"device", required_argument, NULL, 'd'},
                                          {"op", required_argument, NULL, 'o'},
                                          {"case", required_argument, NULL, 'c'},
                                          {"model", required_argument, NULL, 'm'},
                                          {"seed", required_argument, NULL, 's'},
                                          {"cases", required_argument, NULL, 'n'},
                                          {"tokens", required_argument, NULL, 't'},
                                          {"jobs", required_argument, NULL, 'j'},
                                          {"timeout", required_argument, NULL, 'T'},
                                          {"json", no_argument, NULL, 'J'},
                                          {"strict", no_argument, NULL, 'S'},
                                          {"list", no_argument, NULL, 'l'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    while (!error_is_set(error) && optind < argc) {
        const char *word = argv[optind];
        switch (getopt_long(argc, argv, "+:h", known, NULL)) {
        case 'b': options->backend = optarg; break;
        case 'd': options->device = optarg; break;
        case 'o': options->op = optarg; break;
        case 'c': options->test_case = optarg; break;
        case 'm': options->model = optarg; break;
        case 's': option_read_number("seed", 0, UINT64_MAX, &options->seed, error); break;
        case 'n': option_read_number("cases", 1, 1000000, &options->cases, error); break;
        case 't': option_read_number("tokens", 1, 8192, &options->tokens, error); break;
        case 'j': option_read_number("jobs", 1, POOL_MAX_WORKERS, &options->jobs, error); break;
        case 'T': option_read_number("timeout", 1, 86400, &options->timeout, error); break;
        case 'J': options->json = true; break;
        case 'S': options->strict = true; break;
        case 'l': options->list = true; break;
        case 'h': options->help = true; break;
        case ':': error_set(error, "%s needs a value", word); break;
        default: error_set(error, "check has no option '%s'; see scoria check --help", word);
        }
    }
    if (options->test_case && options->model) {
        error_set(error, "give --case or --model, not both");
    }
    return !error_is_set(error);
}

// A model may have an op for which no cases are drawn.
static bool find_op(const char *name, const char **op, struct error *error) {
    const struct family *family = name ? family_named(name) : NULL;
    *op = family ? family->name : NULL;
    for (enum ggml_op other = GGML_OP_NONE + 1; name && !*op && other < GGML_OP_COUNT; other++) {
        *op = strcasecmp(ggml_op_name(other), name) == 0 ? ggml_op_name(other) : NULL;
    }
    return !name || *op || error_set(error, "ggml has no op '%s'; scoria check --list shows the ops", name);
}

// A bare name would be looked for among the system's libraries.
static bool find_file(const char *name, char path[PATH_MAX], struct error *error) {
    return (realpath(name, path) && access(path, R_OK) == 0) ||
           error_set(error, "cannot read %s: %s", name, strerror(errno));
}

static void print_families(void) {
    for (const struct family *family = families; family->build; family++) {
        puts(family->name);
        for (size_t i = 0; i < case_parameter_count(family); i++) {
            printf("  %-12s %s\n", case_parameter(family, i)->name, case_parameter(family, i)->values);
        }
    }
}

// Quotes the value if a shell would need that.
static void append_option(FILE *command, const char *name, const char *value) {
    if (!value) {
        return;
    }
    const char *quote = value[strcspn(value, " \t\n\"'`\\$&|;<>()[]{}*?!#~")] ? "'" : "";
    (void)fprintf(command, " %s %s", name, quote);
    for (; *value; value++) {
        (void)fprintf(command, *value == '\'' ? "'\\%c'" : "%c", *value);
    }
    (void)fputs(quote, command);
}

static void format_command(const struct options *options, bool with_selection, char *text, size_t bytes) {
    FILE *command = fmemopen(text, bytes - 1, "w");
    if (!command) {
        return;
    }
    (void)fputs("scoria check", command);
    append_option(command, "--backend", options->backend);
    append_option(command, "--device", options->device);
    append_option(command, "--model", options->model);
    if (options->model) {
        (void)fprintf(command, " --tokens %" PRIu64, options->tokens);
    }
    (void)fprintf(command, " --seed %" PRIu64, options->seed);
    if (options->timeout != USUAL_TIMEOUT_SECONDS) {
        (void)fprintf(command, " --timeout %" PRIu64, options->timeout);
    }
    if (with_selection) {
        append_option(command, "--op", options->op);
        append_option(command, "--case", options->test_case);
        if (options->cases) {
            (void)fprintf(command, " --cases %" PRIu64, options->cases);
        }
    }
    (void)fclose(command);
}

// ggml does not tell the driver, but Vulkan does for a card of the same name, whatever the backend.
static void find_driver(const char *description, char *driver, size_t bytes) {
    struct gpu_instance *instance = gpu_instance_create(&(struct settings){0}, &(struct error){0});
    for (size_t i = 0; instance && !*driver && i < gpu_instance_device_count(instance); i++) {
        const struct gpu_caps *caps = gpu_device_caps(gpu_instance_device(instance, i));
        if (strstr(description, caps->name)) {
            (void)snprintf(driver, bytes, "%s", caps->driver);
        }
    }
    if (instance) {
        gpu_instance_destroy(instance);
    }
}

static int print_report(const struct options *options, const struct check_run *run,
                        const struct findings *findings) {
    char command[4096] = "", command_stem[4096] = "", driver[520] = "";
    format_command(options, true, command, sizeof command);
    format_command(options, false, command_stem, sizeof command_stem);
    find_driver(run->pool.info.description, driver, sizeof driver);
    const struct report report = {run, findings, driver, command, command_stem};
    (options->json ? report_print_json : report_print_markdown)(&report);
    size_t counts[VERDICT_COUNT];
    report_count(&report, NULL, counts);
    const bool failed = counts[WRONG] || counts[CRASHED] || (options->strict && counts[WARNING]) ||
                        counts[RIGHT] + counts[WARNING] == 0;
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool run_checks(const struct options *options, struct check_run *run, struct error *error) {
    static char backend[PLUGIN_PATH_BYTES], model[PATH_MAX];
    const bool is_one_at_a_time = options->model || options->test_case;
    run->seed = options->seed;
    run->pool = (struct pool){backend, options->device ? options->device : "", (double)options->timeout,
                              options->jobs      ? options->jobs
                              : is_one_at_a_time ? 1
                                                 : min_u64(os_processor_count(), USUAL_JOBS)};
    struct test_case test_case;
    if (!find_op(options->op, &run->only_op, error) ||
        (options->test_case && !case_parse(options->test_case, &test_case, error)) ||
        (options->model && !find_file(options->model, model, error)) ||
        !(options->backend ? find_file(options->backend, backend, error)
                           : machine_find_plugin(backend, error)) ||
        !pool_open(&run->pool, error)) {
        return false;
    }
    const bool ok = options->model ? model_add_nodes(run, options->model, (int32_t)options->tokens, error)
                    : options->test_case ? run_add_case(run, &test_case, error)
                                         : run_add_drawn_cases(run, options->cases, error);
    pool_drain(&run->pool);
    return ok;
}

int command_check(int argc, char **argv) {
    if (argc == 4 && strcmp(argv[1], WORKER_FLAG) == 0) {
        return worker_run(argv[2], argv[3]);
    }
    struct options options = {
        .seed = hash_mix(time(NULL), getpid()) % 1000000, .tokens = 32, .timeout = USUAL_TIMEOUT_SECONDS};
    struct settings settings;
    struct error error = {0};
    if (read_options(argc, argv, &options, &error) && (options.help || options.list)) {
        options.help ? (void)fputs(usage, stdout) : print_families();
        return EXIT_SUCCESS;
    }
    struct check_run run = {0};
    struct findings findings = {0};
    const bool ok = !error_is_set(&error) && settings_read(&settings, &error) &&
                    run_checks(&options, &run, &error) && findings_make(&findings, &run, &error);
    run_show_progress(&run, "");
    const int status = ok ? print_report(&options, &run, &findings) : STATUS_USAGE;
    if (!ok) {
        log_line(LOG_ERROR, "%s", error.text);
    }
    free(findings.items);
    run_finish(&run);
    return status;
}

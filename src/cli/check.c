// scoria check
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#include "abi/names.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/text.h"
#include "check/model.h"
#include "check/report.h"
#include "cli/commands.h"
#include "cli/llama_cpp.h"
#include "cli/machine.h"
#include "cli/options.h"

#define USUAL_JOBS 8
#define USUAL_TIMEOUT_SECONDS 120
#define COMMAND_BYTES 4096

struct options {
    const char *backend, *device, *op, *test_case, *model, *llama_cpp;
    uint64_t seed, cases, tokens, jobs, timeout;
    bool json, strict, list;
};

static int read_options(int argc, char **argv, struct options *o) {
    const struct command_option known[] = {
        {"backend", "FILE", "the backend to load (default: Scoria)", .text = &o->backend},
        {"device", "NAME", "such as Scoria1, Vulkan0 or CPU (default: the backend's first discrete GPU)",
         .text = &o->device},
        {"op", "OP", "only this op or fused group", .text = &o->op},
        {"seed", "N", "(default: a new one, which is printed)", .number = &o->seed, 0, UINT64_MAX},
        {"cases", "N", "for each op (default: 4 to 58, by op)", .number = &o->cases, 1, 1000000},
        {"case", "CASE", "only this case, as a report prints it", .text = &o->test_case},
        {"model", "FILE.gguf", "this model's own nodes, in place of drawn cases", .text = &o->model},
        {"tokens", "N", "in the model's prompt (default: 32)", .number = &o->tokens, 1, 8192},
        {"jobs", "N", "cases at once (default: one for each core, up to 8; one with --model)",
         .number = &o->jobs, 1, POOL_MAX_WORKERS},
        {"timeout", "SECONDS", "after which a case has hung (default: 120)", .number = &o->timeout, 1, 86400},
        LLAMA_CPP_OPTION(&o->llama_cpp, "the backend's own, or else " BUNDLED_FIRST),
        JSON_OPTION(&o->json),
        {"strict", NULL, "let warnings fail the run", .flag = &o->strict},
        {"list", NULL, "print each op's parameters and their values", .flag = &o->list},
        {0}};
    const int status = options_read(
        argc, argv,
        (struct command_line){
            "scoria check [OPTION...]\n"
            "Tests a ggml device with seeded cases, shrinks those that fail, and prints a Markdown report.",
            known,
            "The status is 0 if nothing was wrong, 1 if a case was wrong or crashed or all were declined or\n"
            "unchecked, and 2 if the check could not run."});
    return status == OPTIONS_READ && o->test_case && o->model
               ? options_refuse("give --case or --model, not both")
               : status;
}

// A model may have an op for which no cases are drawn.
static bool find_op(const char *name, const char **op, struct error *error) {
    const struct family *family = name ? family_named(name) : NULL;
    *op = family ? family->name : NULL;
    for (int number = 1; name && !*op && names_at(NAMES_OF_OPS, number); number++) {
        *op = strcasecmp(names_at(NAMES_OF_OPS, number), name) == 0 ? names_at(NAMES_OF_OPS, number) : NULL;
    }
    return !name || *op || error_set(error, "ggml has no op '%s'; scoria check --list shows the ops", name);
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
static void append_option(char command[COMMAND_BYTES], const char *name, const char *value) {
    if (!value) {
        return;
    }
    const char *quote = value[strcspn(value, OS_SHELL_SPECIALS)] ? OS_SHELL_QUOTE : "";
    text_append(command, COMMAND_BYTES, " %s %s", name, quote);
    for (; *value; value++) {
        text_append(command, COMMAND_BYTES, *value == '\'' && *quote == '\'' ? "'\\%c'" : "%c", *value);
    }
    text_append(command, COMMAND_BYTES, "%s", quote);
}

static void format_command(const struct options *options, bool with_selection, char command[COMMAND_BYTES]) {
    text_format(command, COMMAND_BYTES, "scoria check");
    append_option(command, "--llama-cpp", options->llama_cpp);
    append_option(command, "--backend", options->backend);
    append_option(command, "--device", options->device);
    append_option(command, "--model", options->model);
    if (options->model) {
        text_append(command, COMMAND_BYTES, " --tokens %" PRIu64, options->tokens);
    }
    text_append(command, COMMAND_BYTES, " --seed %" PRIu64, options->seed);
    if (options->timeout != USUAL_TIMEOUT_SECONDS) {
        text_append(command, COMMAND_BYTES, " --timeout %" PRIu64, options->timeout);
    }
    if (with_selection) {
        append_option(command, "--op", options->op);
        append_option(command, "--case", options->test_case);
        if (options->cases) {
            text_append(command, COMMAND_BYTES, " --cases %" PRIu64, options->cases);
        }
    }
}

static int print_report(const struct options *options, const struct check_run *run,
                        const struct findings *findings) {
    char command[COMMAND_BYTES], command_stem[COMMAND_BYTES];
    format_command(options, true, command);
    format_command(options, false, command_stem);
    struct gpu_caps caps;
    const char *driver = machine_find_caps(run->pool.info.description, &caps) ? caps.driver : "";
    const struct report report = {run, findings, driver, command, command_stem};
    (options->json ? report_print_json : report_print_markdown)(&report);
    size_t counts[VERDICT_COUNT];
    report_count(&report, NULL, counts);
    const bool failed = counts[WRONG] || counts[CRASHED] || (options->strict && counts[WARNING]) ||
                        counts[RIGHT] + counts[WARNING] == 0;
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool run_checks(const struct options *options, struct check_run *run, struct error *error) {
    static char backend[OS_PATH_BYTES], folder[OS_PATH_BYTES];
    char model[OS_PATH_BYTES];
    const bool is_one_at_a_time = options->model || options->test_case;
    run->seed = options->seed;
    run->pool =
        (struct pool){folder, backend, options->device ? options->device : "", (double)options->timeout,
                      options->jobs      ? options->jobs
                      : is_one_at_a_time ? 1
                                         : min_u64(os_processor_count(), USUAL_JOBS)};
    struct test_case test_case;
    if ((options->test_case && !case_parse(options->test_case, &test_case, error)) ||
        (options->model && !option_find_file(options->model, model, error)) ||
        !llama_cpp_open_for_backend(options->llama_cpp, options->backend, PREFER_BUNDLED, folder, backend,
                                    error) ||
        !find_op(options->op, &run->only_op, error) || !pool_open(&run->pool, error)) {
        return false;
    }
    const bool ok = options->model ? model_add_nodes(run, options->model, (int32_t)options->tokens, error)
                    : options->test_case ? run_add_case(run, &test_case, error)
                                         : run_add_drawn_cases(run, options->cases, error);
    pool_drain(&run->pool);
    return ok;
}

int command_check(int argc, char **argv) {
    if (argc == 5 && strcmp(argv[1], WORKER_FLAG) == 0) {
        return worker_run(argv[2], argv[3], argv[4]);
    }
    struct options options = {
        .seed = hash_mix(time(NULL), getpid()) % 1000000, .tokens = 32, .timeout = USUAL_TIMEOUT_SECONDS};
    struct settings settings;
    struct error error = {0};
    const int early_status = read_options(argc, argv, &options);
    if (early_status != OPTIONS_READ) {
        return early_status;
    }
    if (options.list) {
        print_families();
        return EXIT_SUCCESS;
    }
    struct check_run run = {0};
    struct findings findings = {0};
    const bool ok = settings_read(&settings, &error) && run_checks(&options, &run, &error) &&
                    findings_make(&findings, &run, &error);
    progress_clear();
    const int status = ok ? print_report(&options, &run, &findings) : STATUS_USAGE;
    if (!ok) {
        log_line(LOG_ERROR, "%s", error.text);
    }
    free(findings.items);
    run_finish(&run);
    return status;
}

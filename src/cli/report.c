// scoria report
#include "abi/libllama.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/llama_cpp.h"
#include "cli/machine.h"
#include "cli/options.h"
#include "report/gather.h"
#include "report/page.h"
#include "report/privacy.h"

#define USUAL_PROMPT_TOKENS 512
#define USUAL_DECODED_TOKENS 128
#define USUAL_TIMEOUT_SECONDS 1800

struct options {
    const char *model, *backend, *device, *llama_cpp;
    uint64_t tokens, decode, gpu_layers, timeout;
    bool json;
};

static int read_options(int argc, char **argv, struct options *o) {
    const struct command_option known[] = {
        {"model", "FILE.gguf", "the model", .text = &o->model},
        LLAMA_CPP_OPTION(&o->llama_cpp,
                         "the first on PATH that loads Scoria, or else the one that came with it"),
        {"backend", "FILE", "the backend to judge (default: Scoria)", .text = &o->backend},
        {"device", "NAME", "such as Scoria1 (default: the backend's first discrete GPU)", .text = &o->device},
        {"gpu-layers", "N", "(default: as many as fit)", .number = &o->gpu_layers, 1, INT32_MAX},
        {"tokens", "N", "in the prompt that is timed (default: 512)", .number = &o->tokens, 1,
         LIBLLAMA_MAX_BATCH},
        {"decode", "N", "tokens whose decoding is timed (default: 128)", .number = &o->decode, 1,
         LIBLLAMA_MAX_BATCH},
        {"timeout", "SECONDS", "after which a step has hung (default: 1800)", .number = &o->timeout, 1,
         86400},
        JSON_OPTION(&o->json),
        {0}};
    const int status = options_read(
        argc, argv,
        (struct command_line){
            "scoria report MODEL.gguf [OPTION...] > report.md\n"
            "Checks Scoria's results on a model against the CPU's, times it beside llama.cpp's other GPU\n"
            "backends, and prints a Markdown page that has none of your paths.",
            known,
            "The status is 0 if the verdict is \"right\", 1 if it is not, and 2 if there is no report."});
    return status == OPTIONS_READ && !o->model
               ? options_refuse("report needs a model; see scoria report --help")
               : status;
}

static void scrub(struct results *results, const char *const paths[]) {
    for (size_t i = 0; i < results->inventory.count; i++) {
        struct measurement *measurement = &results->devices[i].measurement;
        privacy_scrub(measurement->failure.text, sizeof measurement->failure.text, paths);
        privacy_scrub(measurement->warnings, sizeof measurement->warnings, paths);
    }
    for (struct record *record = results->nodes.first; record; record = record->next) {
        privacy_scrub(record->outcome.detail.text, sizeof record->outcome.detail.text, paths);
    }
}

static bool gather(const struct options *options, struct results *results, struct error *error) {
    static char folder[OS_PATH_BYTES], backend[OS_PATH_BYTES], other[OS_PATH_BYTES];
    // A backend that the user adds to llama.cpp is one of its own.
    if (!os_path_variable("GGML_BACKEND_PATH", other) || strstr(path_name(other), "scoria")) {
        *other = '\0';
    }
    struct settings settings;
    if (!settings_read(&settings, error) ||
        !option_find_file(options->model, results->request.model, error) ||
        !llama_cpp_open_for_backend(options->llama_cpp, options->backend, PREFER_PATH, folder, backend,
                                    error)) {
        return false;
    }
    log_line(LOG_INFO, "using the llama.cpp in %s", folder);
    const struct report_job job = {folder,
                                   backend,
                                   options->device ? options->device : "",
                                   other,
                                   (double)options->timeout,
                                   .fits_layers = !options->gpu_layers};
    if (!results_gather(results, &job, error)) {
        return false;
    }
    if (!machine_find_caps(results->inventory.devices[0].description, &results->caps)) {
        results->caps = (struct gpu_caps){0};
    }
    scrub(results, (const char *const[]){results->request.model, backend, folder, other, NULL});
    return true;
}

int command_report(int argc, char **argv) {
    if (argc == 6 && strcmp(argv[1], REPORT_WORKER_FLAG) == 0) {
        return report_worker_run(argv[2], argv[3], argv[4], argv[5]);
    }
    struct options options = {
        .tokens = USUAL_PROMPT_TOKENS, .decode = USUAL_DECODED_TOKENS, .timeout = USUAL_TIMEOUT_SECONDS};
    int status = read_options(argc, argv, &options);
    if (status != OPTIONS_READ) {
        return status;
    }
    static struct results results;
    results.request = (struct request){.gpu_layers = (int32_t)options.gpu_layers,
                                       .prompt_tokens = (int32_t)options.tokens,
                                       .decoded_tokens = (int32_t)options.decode};
    struct error error = {0};
    const bool ok = gather(&options, &results, &error);
    progress_clear();
    if (ok) {
        (options.json ? page_print_json : page_print_markdown)(&results);
        status = results_judge(&results) == JUDGED_RIGHT ? EXIT_SUCCESS : EXIT_FAILURE;
    } else {
        log_line(LOG_ERROR, "%s", error.text);
        status = STATUS_USAGE;
    }
    run_finish(&results.nodes);
    return status;
}

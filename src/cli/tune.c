// scoria tune
#include <unistd.h>

#include "base/json.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/described_model.h"
#include "cli/llama_cpp.h"
#include "cli/machine.h"
#include "cli/options.h"
#include "plugin/described.h"
#include "runtime/executor.h"
#include "select/selector.h"

#define USUAL_TOKENS 512
#define DEPTH 2048 // at which attention is large enough to be timed
// A server wants the logits of every token of a batch up to this size, since each may be a stream of its own.
#define MOST_STREAMS 64

struct options {
    const char *model, *llama_cpp;
    uint64_t tokens;
    bool json;
};

static int read_options(int argc, char **argv, struct options *o) {
    const struct command_option known[] = {
        {"model", "FILE.gguf", "the model", .text = &o->model},
        {"tokens", "N", "in the largest batch, as llama.cpp's --ubatch-size (default: 512)",
         .number = &o->tokens, 1, LIBLLAMA_MAX_BATCH},
        LLAMA_CPP_OPTION(&o->llama_cpp, BUNDLED_FIRST),
        {"json", NULL, "print a summary as JSON, and the progress on standard error", .flag = &o->json},
        {0}};
    const int status = options_read(argc, argv,
                                    (struct command_line){"scoria tune MODEL.gguf [OPTION...]\n"
                                                          "Times every kernel that could serve the model, at "
                                                          "every batch size, on each device. Later starts\n"
                                                          "take the fastest. The weights are not read.",
                                                          known});
    return status == OPTIONS_READ && !o->model ? options_refuse("tune needs a model; see scoria tune --help")
                                               : status;
}

// 1, 2, 4, 8, 12, 16, 24, 32, 48, ...: a size for each ranking.
static int32_t next_size(int32_t tokens, int32_t most) {
    const int32_t power = (int32_t)power_of_two_at_least((uint64_t)tokens + 1);
    const int32_t next = tokens >= MAX_FIXED_TOKENS && tokens == power / 2 ? power / 4 * 3 : power;
    return tokens < most && next > most ? most : next;
}

struct search {
    ggml_backend_dev_t device;
    struct executor *executor;
    int32_t most_tokens;
    FILE *progress;
};

static bool tune_sizes(struct llama_model *model, const void *argument) {
    const struct search *search = argument;
    const int32_t most = search->most_tokens;
    int count = 0, done = 0;
    for (int32_t tokens = 1; tokens <= most; tokens = next_size(tokens, most)) {
        count++;
    }
    struct llama_context *context =
        described_model_context(model, DEPTH + (uint32_t)(count * most), (uint32_t)most, GGML_TYPE_F16);
    bool ok = context != NULL;
    for (int32_t filled = 0; ok && filled + most <= DEPTH; filled += most) {
        ok = described_model_decode(context, most);
    }
    described_device_prepare_for(search->device, search->executor);
    for (int32_t tokens = 1; ok && tokens <= most; tokens = next_size(tokens, most)) {
        (void)fprintf(search->progress, "[%d/%d] batches of %d\n", ++done, count, tokens);
        (void)fflush(search->progress);
        ok = tokens <= MOST_STREAMS ? described_model_decode_all(context, tokens)
                                    : described_model_decode(context, tokens);
    }
    llama_free(context);
    return ok;
}

static bool tune_device(struct gpu_device *gpu, const struct options *options, struct error *error) {
    struct executor executor;
    struct search search = {NULL, &executor, (int32_t)options->tokens, options->json ? stderr : stdout};
    if (!gpu_device_open(gpu, error)) {
        return false;
    }
    bool ok = executor_init(&executor, gpu, NULL, error);
    if (ok) {
        (void)fprintf(search.progress, "tuning %s\n", gpu_device_caps(gpu)->name);
        selector_search_exhaustively(executor.target.selector);
        search.device = described_device_create(gpu_device_caps(gpu), error);
        ok = search.device && described_model_use(search.device, options->model, tune_sizes, &search, error);
    }
    ok = ok && (!selector_has_untimed(executor.target.selector) ||
                error_set(error, "some kernels could not be timed; free the device's memory and try again"));
    described_device_destroy(search.device);
    executor_finish(&executor);
    return ok;
}

static bool can_keep_results(struct error *error) {
    char folder[OS_PATH_BYTES] = "";
    return (os_cache_path("tuning/", folder) && access(folder, W_OK) == 0) ||
           error_set(error, "the results could not be kept: cannot write to the cache folder %s", folder);
}

static void print_json(const struct machine *machine, const struct options *options, double seconds) {
    struct json json = {stdout};
    json_open(&json, NULL, '{');
    json_open(&json, "devices", '[');
    for (size_t i = 0; i < machine->offered_count; i++) {
        json_string(&json, NULL, gpu_device_caps(machine->offered[i])->name);
    }
    json_close(&json, ']');
    json_integer(&json, "tokens", options->tokens);
    json_number(&json, "seconds", seconds);
    json_close(&json, '}');
    putchar('\n');
}

int command_tune(int argc, char **argv) {
    struct options options = {.tokens = USUAL_TOKENS};
    struct error error = {0};
    const int status = read_options(argc, argv, &options);
    if (status != OPTIONS_READ) {
        return status;
    }
    const double started = os_seconds();
    struct machine machine;
    bool ok = machine_open(&machine, &error) &&
              (!machine.settings.tuning_off ||
               error_set(&error, "SCORIA_TUNING is off, so nothing would be timed")) &&
              can_keep_results(&error) && llama_cpp_open_for_models(options.llama_cpp, &error);
    for (size_t i = 0; ok && i < machine.offered_count; i++) {
        ok = tune_device(machine.offered[i], &options, &error);
    }
    if (ok) {
        options.json ? print_json(&machine, &options, os_seconds() - started) : (void)puts("done");
    }
    machine_close(&machine);
    if (!ok) {
        log_line(LOG_ERROR, "%s", error.text);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

// scoria tune
#include <getopt.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/described_model.h"
#include "cli/machine.h"
#include "cli/options.h"
#include "plugin/described.h"
#include "runtime/executor.h"
#include "select/selector.h"

#define USUAL_TOKENS 512
#define DEPTH 2048 // at which attention is large enough to be timed
// A server wants the logits of every token of a batch up to this size, since each may be a stream of its own.
#define MOST_STREAMS 64

static const char usage[] =
    "usage: scoria tune MODEL.gguf [--tokens N]\n"
    "Times every kernel that could serve the model, at every batch size, on each device. Later starts take "
    "the\n"
    "fastest. The weights are not read.\n"
    "\n"
    "  --tokens N  in the largest batch, as llama.cpp's --ubatch-size (default: 512)\n";

struct options {
    const char *model;
    uint64_t tokens;
    bool help;
};

static bool read_options(int argc, char **argv, struct options *options, struct error *error) {
    static const struct option known[] = {
        {"tokens", required_argument, NULL, 't'}, {"help", no_argument, NULL, 'h'}, {0}};
    for (int option = 0;
         !error_is_set(error) && (option = getopt_long(argc, argv, "-:h", known, NULL)) != -1;) {
        switch (option) {
        case 't': option_read_number("tokens", 1, DESCRIBED_MAX_TOKENS, &options->tokens, error); break;
        case 'h': options->help = true; break;
        default: option_read_model("tune", argv, option, &options->model, error);
        }
    }
    return !error_is_set(error) && (options->help || options->model ||
                                    error_set(error, "tune needs a model; see scoria tune --help"));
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
        printf("[%d/%d] batches of %d\n", ++done, count, tokens);
        (void)fflush(stdout);
        ok = tokens <= MOST_STREAMS ? described_model_decode_all(context, tokens)
                                    : described_model_decode(context, tokens);
    }
    llama_free(context);
    return ok;
}

static bool tune_device(struct gpu_device *gpu, const struct options *options, struct error *error) {
    struct executor executor;
    struct search search = {NULL, &executor, (int32_t)options->tokens};
    if (!gpu_device_open(gpu, error)) {
        return false;
    }
    bool ok = executor_init(&executor, gpu, NULL, error);
    if (ok) {
        printf("tuning %s\n", gpu_device_caps(gpu)->name);
        selector_search_exhaustively(executor.target.selector);
        search.device = described_device_create(gpu_device_caps(gpu), NULL);
        ok = search.device ? described_model_use(search.device, options->model, tune_sizes, &search, error)
                           : error_set(error, "out of host memory");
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

int command_tune(int argc, char **argv) {
    struct options options = {.tokens = USUAL_TOKENS};
    struct error error = {0};
    if (!read_options(argc, argv, &options, &error)) {
        log_line(LOG_ERROR, "%s", error.text);
        return STATUS_USAGE;
    }
    if (options.help) {
        (void)fputs(usage, stdout);
        return EXIT_SUCCESS;
    }
    struct machine machine;
    bool ok = machine_open(&machine, &error) &&
              (!machine.settings.tuning_off ||
               error_set(&error, "SCORIA_TUNING is off, so nothing would be timed")) &&
              can_keep_results(&error);
    for (size_t i = 0; ok && i < machine.offered_count; i++) {
        ok = tune_device(machine.offered[i], &options, &error);
    }
    machine_close(&machine);
    if (!ok) {
        log_line(LOG_ERROR, "%s", error.text);
        return EXIT_FAILURE;
    }
    puts("done");
    return EXIT_SUCCESS;
}

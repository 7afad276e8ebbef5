// scoria plan
#include <getopt.h>
#include <llama.h>

#include "base/log.h"
#include "check/worker.h"
#include "cli/commands.h"
#include "cli/machine.h"
#include "debug/caps_file.h"
#include "plugin/described.h"
#include "select/tile_layout.h"

#define USUAL_TOKENS 512
#define MAX_TOKENS 8192

static const char usage[] =
    "usage: scoria plan MODEL.gguf [--for FILE] [--tokens N]\n"
    "       scoria plan --describe > FILE\n"
    "Prints the dispatches of a prompt and of the token after it, with flash attention. Nothing is run.\n"
    "\n"
    "  --for FILE  plan for the device that the file describes (default: Scoria0)\n"
    "  --tokens N  in the prompt (default: 512)\n"
    "  --describe  print the description of Scoria0\n";

struct options {
    const char *model, *description;
    long tokens;
    bool describe, help;
};

static bool read_tokens(const char *text, long *tokens, struct error *error) {
    char *end = NULL;
    *tokens = strtol(text, &end, 10);
    return (!*end && *tokens >= 1 && *tokens <= MAX_TOKENS) ||
           error_set(error, "--tokens is '%s'; it takes a whole number from 1 to %d", text, MAX_TOKENS);
}

static bool read_options(int argc, char **argv, struct options *options, struct error *error) {
    static const struct option known[] = {{"for", required_argument, NULL, 'f'},
                                          {"tokens", required_argument, NULL, 't'},
                                          {"describe", no_argument, NULL, 'd'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    // The leading - hands over the other words in their places, as option 1.
    for (int option = 0;
         !error_is_set(error) && (option = getopt_long(argc, argv, "-:h", known, NULL)) != -1;) {
        switch (option) {
        case 'f': options->description = optarg; break;
        case 't': read_tokens(optarg, &options->tokens, error); break;
        case 'd': options->describe = true; break;
        case 'h': options->help = true; break;
        case ':': return error_set(error, "%s needs a value", argv[optind - 1]);
        case '?':
            return error_set(error, "plan has no option '%s'; see scoria plan --help", argv[optind - 1]);
        default:
            if (options->model) {
                return error_set(error, "plan takes one model, but also got '%s'", optarg);
            }
            options->model = optarg;
        }
    }
    return !error_is_set(error) &&
           (options->help || options->describe != (options->model != NULL) ||
            error_set(error, "plan needs a model or --describe; see scoria plan --help"));
}

static bool inspect_first_device(struct gpu_caps *caps, struct error *error) {
    struct machine machine;
    bool ok = machine_open(&machine, error) && gpu_device_open(machine.offered[0], error);
    if (ok) {
        *caps = *gpu_device_caps(machine.offered[0]);
        ok =
            caps->tier != GPU_TIER_COOPMAT || tile_layout_find(machine.offered[0], &caps->tile_layout, error);
    }
    machine_close(&machine);
    return ok;
}

static void keep_first_error(enum ggml_log_level level, const char *text, void *error) {
    if (level == GGML_LOG_LEVEL_ERROR) {
        error_set(error, "%.*s", (int)strcspn(text, "\n"), text);
    }
}

// The device prints a plan for each graph that llama.cpp gives it.
static bool decode(struct llama_model *model, const char *device_name, int32_t count) {
    static llama_token tokens[MAX_TOKENS];
    struct llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = count + 1;
    parameters.n_batch = parameters.n_ubatch = count;
    parameters.n_threads = parameters.n_threads_batch = 1;
    parameters.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
    struct llama_context *context = llama_init_from_model(model, parameters);
    bool ok = context != NULL;
    if (ok) {
        printf("a prompt of %d tokens on %s\n", count, device_name);
        ok = llama_decode(context, llama_batch_get_one(tokens, count)) == 0;
    }
    if (ok) {
        printf("\nthe next token\n");
        ok = llama_decode(context, llama_batch_get_one(tokens, 1)) == 0;
    }
    llama_free(context);
    return ok;
}

static bool print_plans(const struct options *options, const struct gpu_caps *caps, struct error *error) {
    static struct error cause;
    ggml_backend_dev_t devices[2] = {described_device_create(caps, stdout)};
    if (!devices[0]) {
        return error_set(error, "out of host memory");
    }
    llama_log_set(keep_first_error, &cause);
    worker_load_llama_backends();
    struct llama_model_params parameters = llama_model_default_params();
    parameters.devices = devices;
    cause = (struct error){0};
    struct llama_model *model = llama_model_load_from_file(options->model, parameters);
    const bool ok = (model && decode(model, caps->name, (int32_t)options->tokens)) ||
                    error_set(error, "cannot %s %s: %s", model ? "plan" : "load", options->model, cause.text);
    llama_model_free(model);
    described_device_destroy(devices[0]);
    return ok;
}

int command_plan(int argc, char **argv) {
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
    struct gpu_caps caps;
    const bool is_known = options.description ? caps_file_read(options.description, &caps, &error)
                                              : inspect_first_device(&caps, &error);
    if (!is_known || (options.model && !print_plans(&options, &caps, &error))) {
        log_line(LOG_ERROR, "%s", error.text);
        return EXIT_FAILURE;
    }
    if (options.describe) {
        caps_file_write(stdout, &caps);
    }
    return EXIT_SUCCESS;
}

// scoria plan
#include <getopt.h>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/described_model.h"
#include "cli/machine.h"
#include "cli/options.h"
#include "debug/caps_file.h"
#include "plugin/described.h"
#include "select/tile_layout.h"

#define USUAL_TOKENS 512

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
    uint64_t tokens;
    bool describe, help;
};

static bool read_options(int argc, char **argv, struct options *options, struct error *error) {
    static const struct option known[] = {{"for", required_argument, NULL, 'f'},
                                          {"tokens", required_argument, NULL, 't'},
                                          {"describe", no_argument, NULL, 'd'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    for (int option = 0;
         !error_is_set(error) && (option = getopt_long(argc, argv, "-:h", known, NULL)) != -1;) {
        switch (option) {
        case 'f': options->description = optarg; break;
        case 't': option_read_number("tokens", 1, DESCRIBED_MAX_TOKENS, &options->tokens, error); break;
        case 'd': options->describe = true; break;
        case 'h': options->help = true; break;
        default: option_read_model("plan", argv, option, &options->model, error);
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

struct prompt {
    const char *device_name;
    int32_t tokens;
};

// The device prints a plan for each graph that llama.cpp gives it.
static bool decode(struct llama_model *model, const void *described) {
    const struct prompt *prompt = described;
    struct llama_context *context = described_model_context(model, 1, prompt->tokens, GGML_TYPE_F16);
    bool ok = context != NULL;
    if (ok) {
        printf("a prompt of %d tokens on %s\n", prompt->tokens, prompt->device_name);
        ok = described_model_decode(context, prompt->tokens);
    }
    if (ok) {
        printf("\nthe next token\n");
        ok = described_model_decode(context, 1);
    }
    llama_free(context);
    return ok;
}

static bool print_plans(const struct options *options, const struct gpu_caps *caps, struct error *error) {
    ggml_backend_dev_t device = described_device_create(caps, stdout);
    if (!device) {
        return error_set(error, "out of host memory");
    }
    const struct prompt prompt = {caps->name, (int32_t)options->tokens};
    const bool ok = described_model_use(device, options->model, decode, &prompt, error);
    described_device_destroy(device);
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

// scoria plan
#include "base/log.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "cli/described_model.h"
#include "cli/llama_cpp.h"
#include "cli/machine.h"
#include "cli/options.h"
#include "debug/caps_file.h"
#include "plugin/described.h"
#include "select/tile_layout.h"

#define USUAL_TOKENS 512

struct options {
    const char *model, *description, *llama_cpp;
    uint64_t tokens;
    bool describe, json;
};

static int read_options(int argc, char **argv, struct options *o) {
    const struct command_option known[] = {
        {"model", "FILE.gguf", "the model", .text = &o->model},
        {"for", "FILE", "plan for the device that the file describes (default: Scoria0)",
         .text = &o->description},
        {"tokens", "N", "in the prompt (default: 512)", .number = &o->tokens, 1, LIBLLAMA_MAX_BATCH},
        {"describe", NULL, "print the description of Scoria0, which is never JSON", .flag = &o->describe},
        LLAMA_CPP_OPTION(&o->llama_cpp, BUNDLED_FIRST),
        JSON_OPTION(&o->json),
        {0}};
    const int status =
        options_read(argc, argv,
                     (struct command_line){"scoria plan MODEL.gguf [OPTION...]\n"
                                           "       scoria plan --describe > FILE\n"
                                           "Prints the dispatches of a prompt and of the token after it, "
                                           "with flash attention. Nothing is run.",
                                           known});
    if (status == OPTIONS_READ && o->describe == (o->model != NULL)) {
        return options_refuse("plan needs a model or --describe; see scoria plan --help");
    }
    return status == OPTIONS_READ && o->describe && o->json
               ? options_refuse("a description has a format of its own, and no JSON")
               : status;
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
    struct json *json; // NULL for text
};

// The device prints a plan for each graph that llama.cpp gives it.
static bool print_step(struct llama_context *context, const struct prompt *prompt, bool is_prompt) {
    progress_clear();
    if (prompt->json) {
        json_open(prompt->json, is_prompt ? "prompt" : "next_token", '[');
    } else if (is_prompt) {
        printf("a prompt of %d tokens on %s\n", prompt->tokens, prompt->device_name);
    } else {
        printf("\nthe next token\n");
    }
    const bool ok = described_model_decode(context, is_prompt ? prompt->tokens : 1);
    if (prompt->json) {
        json_close(prompt->json, ']');
    }
    return ok;
}

static bool decode(struct llama_model *model, const void *described) {
    const struct prompt *prompt = described;
    struct llama_context *context = described_model_context(model, 1, prompt->tokens, GGML_TYPE_F16);
    struct json *json = context ? prompt->json : NULL;
    if (json) {
        json_open(json, NULL, '{');
        json_string(json, "device", prompt->device_name);
        json_integer(json, "tokens", (uint64_t)prompt->tokens);
    }
    const bool ok = context && print_step(context, prompt, true) && print_step(context, prompt, false);
    if (json) {
        json_close(json, '}');
        putchar('\n');
    }
    llama_free(context);
    return ok;
}

static bool print_plans(const struct options *options, const struct gpu_caps *caps, struct error *error) {
    ggml_backend_dev_t device =
        llama_cpp_open_for_models(options->llama_cpp, error) ? described_device_create(caps, error) : NULL;
    if (!device) {
        return false;
    }
    struct json json = {stdout};
    const struct prompt prompt = {caps->name, (int32_t)options->tokens, options->json ? &json : NULL};
    described_device_print_to(device, options->json ? NULL : stdout, prompt.json);
    progress_show(0, 1, "loading the model");
    const bool ok = described_model_use(device, options->model, decode, &prompt, error);
    progress_clear();
    described_device_destroy(device);
    return ok;
}

int command_plan(int argc, char **argv) {
    struct options options = {.tokens = USUAL_TOKENS};
    struct error error = {0};
    const int status = read_options(argc, argv, &options);
    if (status != OPTIONS_READ) {
        return status;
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

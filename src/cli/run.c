// scoria run PROGRAM ARGS...
//
// Loading the plug-in is not enough. llama.cpp keeps the first backend that claims a GPU, which is its own,
// and with linked-in backends it reads GGML_BACKEND_PATH only while it parses a device list. Naming the
// devices solves both.
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/launch.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/llama_cpp.h"
#include "cli/machine.h"
#include "cli/options.h"
#include "cli/supervise.h"

#define DEVICE_LIST_BYTES (SETTINGS_MAX_DEVICES * sizeof "Scoria00,")

// How a program is told which devices to use.
struct dialect {
    const char *program;
    const char *subcommand;
    const char *variable; // when null, `flag` is appended to the arguments
    const char *flag;
    const char *other_flag;
    const char *separator; // null when it takes only one device
};

static const struct dialect dialects[] = {
    {.program = "llama-bench", .flag = "--device", .other_flag = "-dev", .separator = "/"},
    {.program = "llama", .subcommand = "bench", .flag = "--device", .other_flag = "-dev", .separator = "/"},
    {.program = "ggml-rpc-server", .flag = "--device", .other_flag = "-d", .separator = ","},
    {.program = "test-backend-ops", .flag = "-b"},
    {.program = "test-llama-archs", .flag = "-b", .other_flag = "--backend"},
    {.program = "test-backend-sampler", .flag = "--device"},
    {.program = "test-fusion", .flag = "--device"},
};

// Every program that uses llama.cpp's common parser. A variable also passes through wrapper scripts, and is
// harmless to a program that takes no device.
static const struct dialect common_dialect = {
    .variable = "LLAMA_ARG_DEVICE", .flag = "--device", .other_flag = "-dev", .separator = ","};

static bool same(const char *a, const char *b) {
    return a && b && strcmp(a, b) == 0;
}

// These are sure to heed that variable.
static const char *const common_programs[] = {
    "llama",         "llama-batched-bench", "llama-cli",        "llama-completion", "llama-embedding",
    "llama-imatrix", "llama-mtmd-cli",      "llama-perplexity", "llama-server"};

static bool is_called(const char *path, const char *program) {
    const char *name = path_name(path);
    return text_starts_with(name, program) &&
           (!name[strlen(program)] || same(name + strlen(program), OS_PROGRAM_ENDING));
}

static const struct dialect *dialect_of(char **command) {
    for (size_t i = 0; i < COUNT_OF(dialects); i++) {
        if (is_called(command[0], dialects[i].program) &&
            (!dialects[i].subcommand || same(dialects[i].subcommand, command[1]))) {
            return &dialects[i];
        }
    }
    return &common_dialect;
}

static bool has_option(char **command, const char *flag, const char *other_flag, const char *variable) {
    for (char **argument = command + 1; *argument; argument++) {
        if (same(*argument, flag) || same(*argument, other_flag)) {
            return true;
        }
    }
    const char *value = variable ? getenv(variable) : NULL;
    return value && *value;
}

// As in llama.cpp's own default, an integrated GPU would only slow a discrete one down.
static bool is_outclassed(const struct machine *machine, size_t index) {
    if (machine->settings.device_choice != DEVICES_HARDWARE ||
        gpu_device_caps(machine->offered[index])->kind == GPU_DISCRETE) {
        return false;
    }
    for (size_t i = 0; i < machine->offered_count; i++) {
        if (gpu_device_caps(machine->offered[i])->kind == GPU_DISCRETE) {
            return true;
        }
    }
    return false;
}

struct launch {
    char **command;
    const struct dialect *dialect;
    char devices[DEVICE_LIST_BYTES]; // empty when the user chose them
    char gpus[4 * KIB];              // the same, each with its description
    struct program program;
};

static bool list_devices(struct launch *launch, struct error *error) {
    const char *separator = launch->dialect->separator;
    struct machine machine;
    const bool any_offered = machine_open(&machine, error);
    for (size_t i = 0; i < machine.offered_count && (separator || !*launch->devices); i++) {
        if (!is_outclassed(&machine, i)) {
            TEXT_APPEND(launch->gpus, "%sScoria%zu (%s)", *launch->gpus ? " and " : "", i,
                        gpu_device_caps(machine.offered[i])->name);
            TEXT_APPEND(launch->devices, "%sScoria%zu", *launch->devices ? separator : "", i);
        }
    }
    machine_close(&machine);
    return any_offered;
}

static bool choose_devices(struct launch *launch, struct error *error) {
    const struct dialect *dialect = launch->dialect;
    if (has_option(launch->command, dialect->flag, dialect->other_flag, dialect->variable)) {
        return true;
    }
    // A list of ours would leave out the remote devices, whose number only their servers know.
    if (has_option(launch->command, "--rpc", "-rpc", dialect->variable ? "LLAMA_ARG_RPC" : NULL)) {
        return error_set(error, "with RPC servers, name the devices yourself, as in --device RPC0%sScoria0",
                         dialect->separator ? dialect->separator : ",");
    }
    return list_devices(launch, error) &&
           (!dialect->variable || os_set_variable(dialect->variable, launch->devices) ||
            error_set(error, "cannot set %s", dialect->variable));
}

// Such a program stops by itself unless it has the devices that are named.
static bool is_sure_to_use_scoria(const struct launch *launch) {
    bool heeds_names = launch->dialect != &common_dialect;
    for (size_t i = 0; i < COUNT_OF(common_programs); i++) {
        heeds_names |= is_called(launch->command[0], common_programs[i]);
    }
    return heeds_names && launch->program.loads_scoria;
}

// NULL when out of memory.
static const char **whole_command(const struct launch *launch) {
    size_t count = 1;
    while (launch->command[count]) {
        count++;
    }
    const char **whole = (const char **)calloc(count + 3, sizeof *whole);
    if (whole) {
        memcpy((void *)whole, (const void *)launch->command, count * sizeof *whole);
        whole[0] = launch->program.path;
        whole[count] = *launch->devices && !launch->dialect->variable ? launch->dialect->flag : NULL;
        whole[count + 1] = launch->devices;
    }
    return whole;
}

static int print_json(const struct launch *launch, const char *const command[]) {
    struct json json = {stdout};
    json_open(&json, NULL, '{');
    json_open(&json, "command", '[');
    for (; *command; command++) {
        json_string(&json, NULL, *command);
    }
    json_close(&json, ']');
    json_open(&json, "environment", '{');
    json_string(&json, "GGML_BACKEND_PATH", getenv("GGML_BACKEND_PATH"));
    if (*launch->devices && launch->dialect->variable) {
        json_string(&json, launch->dialect->variable, launch->devices);
    }
    json_close(&json, '}');
    json_bool(&json, "loads_scoria", launch->program.loads_scoria);
    json_close(&json, '}');
    putchar('\n');
    return EXIT_SUCCESS;
}

static int execute(const struct launch *launch, const char *const command[]) {
    log_line(LOG_INFO, "running %s on %s", command[0],
             *launch->devices ? launch->gpus : "the devices that you have named");
    struct error cause = {0};
    int status = STATUS_NOT_EXECUTABLE;
    if (!*launch->devices || is_sure_to_use_scoria(launch)) {
        os_set_variable(LAUNCH_VARIABLE, *launch->devices ? LAUNCH_REQUIRED : NULL);
        process_become(command, &cause);
    } else if (supervise(command, &status, &cause)) {
        return status;
    }
    log_line(LOG_ERROR, "cannot run %s: %s", command[0], cause.text);
    return STATUS_NOT_EXECUTABLE;
}

int command_run(int argc, char **argv) {
    bool wants_json = false;
    const struct command_option options[] = {
        {"json", NULL, "print the command and its environment as JSON, and run nothing", .flag = &wants_json},
        {0}};
    int status = options_read(
        argc, argv,
        (struct command_line){
            "scoria run [--json] PROGRAM ARGS...\n"
            "Runs a program of llama.cpp or whisper.cpp with Scoria loaded and selected. Of several\n"
            "llama.cpp programs of that name on PATH, it takes the first that can load Scoria.",
            options, "example:\n  scoria run llama-server -m model.gguf", true});
    if (status != OPTIONS_READ || optind == argc) {
        return status != OPTIONS_READ
                   ? status
                   : options_refuse("run needs a program, as in: scoria run llama-cli -m model.gguf");
    }
    struct launch launch = {argv + optind, dialect_of(argv + optind)};
    struct error error = {0};
    if (!machine_name_plugin(&error) || !choose_devices(&launch, &error)) {
        log_line(LOG_ERROR, "%s", error.text);
        return EXIT_FAILURE;
    }
    const char *name = launch.command[0];
    launch.program = llama_cpp_find_program(name, is_called(name, "llama") ? launch.command[1] : NULL);
    const char **command = *launch.program.path ? whole_command(&launch) : NULL;
    if (!command) {
        log_line(LOG_ERROR, "cannot run %s: %s", name,
                 *launch.program.path ? "out of host memory" : "there is no such program");
        return STATUS_NOT_FOUND;
    }
    status = wants_json ? print_json(&launch, command) : execute(&launch, command);
    free((void *)command);
    return status;
}

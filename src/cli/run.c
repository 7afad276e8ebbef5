// scoria run PROGRAM ARGS...
//
// Loading the plug-in is not enough. llama.cpp keeps the first backend that claims a GPU, which is its own,
// and with linked-in backends it reads GGML_BACKEND_PATH only while it parses a device list. Naming the
// devices solves both.
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/machine.h"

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

static const struct dialect *dialect_of(char **command) {
    const char *slash = strrchr(command[0], '/');
    for (size_t i = 0; i < COUNT_OF(dialects); i++) {
        if (same(dialects[i].program, slash ? slash + 1 : command[0]) &&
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

static bool set_variable(const char *name, const char *value, struct error *error) {
    return setenv(name, value, 1) == 0 || error_set(error, "cannot set %s: %s", name, strerror(errno));
}

// The programs of the llama.cpp that the plug-in was built with come after any of the user's own.
static bool append_host_programs(const char *plugin, struct error *error) {
    const char *folders = getenv("PATH");
    folders = folders ? folders : "/bin:/usr/bin";
    const size_t bytes = strlen(folders) + strlen(plugin) + sizeof ":/host/bin";
    char *path = malloc(bytes);
    if (!path) {
        return error_set(error, "out of host memory");
    }
    (void)snprintf(path, bytes, "%s:%.*s/host/bin", folders, (int)(strrchr(plugin, '/') - plugin), plugin);
    const bool is_set = set_variable("PATH", path, error);
    free(path);
    return is_set;
}

static bool name_plugin(struct error *error) {
    char path[PLUGIN_PATH_BYTES];
    return machine_find_plugin(path, error) && set_variable("GGML_BACKEND_PATH", path, error) &&
           append_host_programs(path, error);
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

static bool list_devices(const char *separator, char list[DEVICE_LIST_BYTES], struct error *error) {
    struct machine machine;
    const bool any_offered = machine_open(&machine, error);
    size_t length = 0;
    for (size_t i = 0; i < machine.offered_count && (separator || length == 0); i++) {
        if (!is_outclassed(&machine, i)) {
            length += (size_t)snprintf(list + length, DEVICE_LIST_BYTES - length, "%sScoria%zu",
                                       length ? separator : "", i);
        }
    }
    machine_close(&machine);
    return any_offered;
}

// Leaves `list` empty when the user chose the devices.
static bool choose_devices(char **command, const struct dialect *dialect, char list[DEVICE_LIST_BYTES],
                           struct error *error) {
    if (has_option(command, dialect->flag, dialect->other_flag, dialect->variable)) {
        return true;
    }
    // A list of ours would leave out the remote devices, whose number only their servers know.
    if (has_option(command, "--rpc", "-rpc", dialect->variable ? "LLAMA_ARG_RPC" : NULL)) {
        return error_set(error, "with RPC servers, name the devices yourself, as in --device RPC0%sScoria0",
                         dialect->separator ? dialect->separator : ",");
    }
    return list_devices(dialect->separator, list, error);
}

// Returns only on failure. With a null `flag`, nothing is appended.
static int execute(char **command, const char *flag, const char *value) {
    size_t count = 1;
    while (command[count]) {
        count++;
    }
    const char **whole = calloc(count + 3, sizeof *whole);
    if (whole) {
        memcpy(whole, command, count * sizeof *whole);
        whole[count] = flag;
        whole[count + 1] = value;
        execvp(command[0], (char *const *)whole);
    }
    const int cause = errno;
    free(whole);
    log_line(LOG_ERROR, "cannot run %s: %s", command[0], strerror(cause));
    return cause == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
}

int command_run(char **arguments) {
    if (!arguments[0]) {
        log_line(LOG_ERROR, "run needs a program, as in: scoria run llama-cli -m model.gguf");
        return STATUS_USAGE;
    }

    const struct dialect *dialect = dialect_of(arguments);
    char devices[DEVICE_LIST_BYTES] = "";
    struct error error = {0};
    if (!name_plugin(&error) || !choose_devices(arguments, dialect, devices, &error) ||
        (*devices && dialect->variable && !set_variable(dialect->variable, devices, &error))) {
        log_line(LOG_ERROR, "%s", error.text);
        return EXIT_FAILURE;
    }
    return execute(arguments, *devices && !dialect->variable ? dialect->flag : NULL, devices);
}

#include "cli/llama_cpp.h"

#include <unistd.h>

#include "abi/installation.h"
#include "abi/libllama.h"
#include "base/launch.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/machine.h"
#include "cli/options.h"

// A GPU backend of its own may take this long to start.
#define TRIAL_SECONDS 30

bool llama_cpp_bundled_folder(char folder[OS_PATH_BYTES]) {
    return machine_find_plugin(folder, &(struct error){0}) &&
           text_append(path_cut_name(folder), OS_PATH_BYTES, "/host/bin") && os_is_folder(folder);
}

static bool is_of_llama_cpp(const char *name) {
    return text_starts_with(name, "llama") || text_starts_with(name, "ggml-") ||
           text_starts_with(name, "test-");
}

// Listing its devices makes a program load the plug-in, even with backends linked in.
static bool passes_trial(const char *path, const char *subcommand, struct error *cause) {
    const char *const command[] = {path, subcommand ? subcommand : "--list-devices",
                                   subcommand ? "--list-devices" : NULL, NULL};
    struct process process;
    const bool has_started = machine_name_plugin(cause) && os_set_variable(LAUNCH_VARIABLE, LAUNCH_TRIAL) &&
                             process_start(&process, command, cause);
    os_set_variable(LAUNCH_VARIABLE, NULL);
    if (!has_started) {
        return false;
    }
    int status = 0;
    process_hang_up(&process);
    process_wait(&process, TRIAL_SECONDS, &status);
    process_last_line(&process, "scoria: ", cause);
    error_set(cause, "it does not load Scoria");
    process_end(&process, 0, &(struct error){0});
    return status == LAUNCH_STATUS_WORKS;
}

static bool is_program(const char *path) {
    return access(path, OS_EXECUTABLE) == 0 && !os_is_folder(path);
}

static bool is_bundled(const char *path) {
    char folder[OS_PATH_BYTES], bundled[OS_PATH_BYTES], absolute[OS_PATH_BYTES];
    return llama_cpp_bundled_folder(folder) && os_absolute_path(folder, bundled) &&
           os_absolute_path(path, absolute) && strcmp(path_cut_name(absolute), bundled) == 0;
}

// Sets `path` to the next program of that name in the list of folders, and moves on in the list.
static bool next_candidate(const char **folders, const char *name, char path[OS_PATH_BYTES]) {
    while (**folders) {
        const size_t length = strcspn(*folders, OS_PATH_SEPARATOR);
        text_format(path, OS_PATH_BYTES, "%.*s/%s", length ? (int)length : 1, length ? *folders : ".", name);
        *folders += length + ((*folders)[length] != '\0');
        if (is_program(path)) {
            return true;
        }
    }
    return false;
}

static struct program search_path(const char *name, const char *subcommand) {
    char bundled[OS_PATH_BYTES];
    if (llama_cpp_bundled_folder(bundled)) {
        os_append_to_variable("PATH", bundled); // a script that is run finds these programs too
    }
    const char *path = getenv("PATH");
    char *list = path ? strdup(path) : NULL;
    const char *folders = list ? list : "";
    struct program first = {0}, next = {0};
    char passed_over[4 * KIB] = "";
    while (!next.loads_scoria && next_candidate(&folders, name, next.path)) {
        struct error cause = {0};
        first = *first.path ? first : next;
        if (!is_of_llama_cpp(name)) {
            break;
        }
        next.loads_scoria = is_bundled(next.path) || passes_trial(next.path, subcommand, &cause);
        if (!next.loads_scoria) {
            TEXT_APPEND(passed_over, "scoria: passing over %s: %s\n", next.path, cause.text);
        }
    }
    free(list);
    (void)fputs(next.loads_scoria ? passed_over : "", stderr);
    return next.loads_scoria ? next : first;
}

struct program llama_cpp_find_program(const char *name, const char *subcommand) {
    struct program program = {0};
    TEXT_FORMAT(program.path, "%s", name);
    if (!text_ends_with(name, OS_PROGRAM_ENDING)) {
        TEXT_APPEND(program.path, "%s", OS_PROGRAM_ENDING);
    }
    if (path_name(name) == name) {
        return search_path(program.path, subcommand);
    }
    if (access(program.path, F_OK) != 0) {
        return (struct program){0};
    }
    program.loads_scoria =
        is_bundled(program.path) ||
        (is_of_llama_cpp(path_name(name)) && passes_trial(program.path, subcommand, &(struct error){0}));
    return program;
}

static bool find_on_path(char folder[OS_PATH_BYTES]) {
    static const char *const names[] = {"llama-server", "llama-cli", "llama-bench"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct program program = llama_cpp_find_program(names[i], NULL);
        if (program.loads_scoria) {
            return installation_locate(program.path, folder);
        }
    }
    return false;
}

static bool find_bundled(char folder[OS_PATH_BYTES]) {
    char bundled[OS_PATH_BYTES];
    return llama_cpp_bundled_folder(bundled) && installation_locate(bundled, folder);
}

bool llama_cpp_open(const char *named, enum llama_cpp_default preference, char folder[OS_PATH_BYTES],
                    struct error *error) {
    if (named && !installation_locate(named, folder)) {
        return error_set(error, "--llama-cpp is '%s', which leads to no " OS_LIBRARY("ggml-base"), named);
    }
    if (!named && !(preference == PREFER_BUNDLED ? find_bundled(folder) || find_on_path(folder)
                                                 : find_on_path(folder) || find_bundled(folder))) {
        return error_set(error,
                         "no llama.cpp came with this Scoria, and none on PATH loads it; name one with "
                         "--llama-cpp");
    }
    return installation_open(folder, error);
}

bool llama_cpp_open_for_backend(const char *named, const char *backend, enum llama_cpp_default preference,
                                char folder[OS_PATH_BYTES], char backend_path[OS_PATH_BYTES],
                                struct error *error) {
    if (!(backend ? option_find_file(backend, backend_path, error)
                  : machine_find_plugin(backend_path, error))) {
        return false;
    }
    const bool has_its_own = backend && !named && installation_locate(backend_path, folder);
    return llama_cpp_open(has_its_own ? backend_path : named, preference, folder, error);
}

bool llama_cpp_open_for_models(const char *named, struct error *error) {
    char folder[OS_PATH_BYTES];
    if (!llama_cpp_open(named, PREFER_BUNDLED, folder, error) || !installation_open_llama(error)) {
        return false;
    }
    libllama_pass_warnings_to(NULL);
    installation_load_backends(NULL);
    return true;
}

#include "abi/installation.h"

#include <dirent.h>

#include "abi/imports.h"
#include "abi/libllama.h"
#include "abi/release.h"
#include "base/text.h"

#define BASE_LIBRARY OS_LIBRARY_START "ggml-base."

static char opened[OS_PATH_BYTES];

// A version may stand before the ending or after it. Of several names, the shortest is the current one.
static bool find_library(const char *folder, const char *start, char path[OS_PATH_BYTES]) {
    char best[256] = "";
    DIR *listing = opendir(folder);
    for (const struct dirent *entry = NULL; listing && (entry = readdir(listing));) {
        if (text_starts_with(entry->d_name, start) && strstr(entry->d_name, OS_LIBRARY_ENDING) &&
            (!*best || strlen(entry->d_name) < strlen(best))) {
            TEXT_FORMAT(best, "%s", entry->d_name);
        }
    }
    if (listing) {
        closedir(listing);
    }
    return *best && text_format(path, OS_PATH_BYTES, "%s/%s", folder, best);
}

// The first of the places, which are relative to `origin`, that has such a library.
static bool find_folder(const char *origin, const char *const places[], const char *start,
                        char folder[OS_PATH_BYTES]) {
    char place[OS_PATH_BYTES], library[OS_PATH_BYTES];
    for (; *places; places++) {
        if (TEXT_FORMAT(place, "%s/%s", origin, *places) && find_library(place, start, library)) {
            return os_absolute_path(place, folder);
        }
    }
    return false;
}

bool installation_locate(const char *path, char folder[OS_PATH_BYTES]) {
    static const char *const places[] = {
        ".", "bin", "build/bin", "../lib", "../lib64", "../lib/x86_64-linux-gnu", "../lib/aarch64-linux-gnu",
        NULL};
    char origin[OS_PATH_BYTES];
    if (!os_absolute_path(path, origin)) {
        return false;
    }
    if (!os_is_folder(origin)) {
        path_cut_name(origin);
    }
    char *debian_backends = strstr(origin, "/ggml/backends");
    if (debian_backends) {
        *debian_backends = '\0';
    }
    return find_folder(origin, places, BASE_LIBRARY, folder);
}

static struct library *open_library(const char *start, struct error *error) {
    char path[OS_PATH_BYTES];
    if (!find_library(opened, start, path)) {
        error_set(error, "it has no %s%s", start, &OS_LIBRARY_ENDING[1]);
        return NULL;
    }
    return library_open(path, error);
}

static bool refuse(const struct error *cause, struct error *error) {
    return error_set(error, "cannot use the llama.cpp in %s: %s", opened, cause->text);
}

bool installation_open(const char *folder, struct error *error) {
    struct error cause = {0};
    TEXT_FORMAT(opened, "%s", folder);
    os_append_to_variable(OS_LIBRARY_VARIABLE, folder);
    struct library *libraries[2] = {open_library(BASE_LIBRARY, &cause)};
    libraries[1] = libraries[0] ? open_library(OS_LIBRARY_START "ggml.", &cause) : NULL;
    return (libraries[1] && release_open(libraries, COUNT_OF(libraries), &cause)) || refuse(&cause, error);
}

bool installation_open_llama(struct error *error) {
    struct error cause = {0};
    // MinGW keeps the prefix on this library alone.
    const char *start = OS_LIBRARY_START "llama.";
    char path[OS_PATH_BYTES];
    struct library *library =
        open_library(find_library(opened, "libllama.", path) ? "libllama." : start, &cause);
    const char *missing = library ? imports_bind("llama_", &library, 1) : NULL;
    if (missing) {
        error_set(&cause, "it lacks the function %s", missing);
    }
    return (!error_is_set(&cause) && libllama_check_structs(&cause)) || refuse(&cause, error);
}

// ggml's own search would go to the command's folder, and to the current one.
void installation_load_backends(const char *backend) {
    static const char *const places[] = {".", "ggml/backends0", "ggml", "../bin", NULL};
    char folder[OS_PATH_BYTES];
    os_set_variable("GGML_BACKEND_PATH", backend);
    ggml_backend_load_all_from_path(
        find_folder(opened, places, OS_LIBRARY_START "ggml-cpu", folder) ? folder : opened);
}

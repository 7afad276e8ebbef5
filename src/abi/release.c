#include "abi/release.h"

#include <pthread.h>
#include <stdatomic.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "abi/imports.h"
#include "abi/structs.h"
#include "ggml-backend.h"

// Before it, a backend's graph_optimize may get other arguments, which no probe can see.
#define OLDEST_GGML "0.23.0"

static bool is_older(const char *version, const char *other) {
    char *rest = NULL, *other_rest = NULL;
    const long major = strtol(version, &rest, 10), other_major = strtol(other, &other_rest, 10);
    return major != other_major ? major < other_major
                                : *rest && strtol(rest + 1, NULL, 10) < strtol(other_rest + 1, NULL, 10);
}

bool release_open(struct library *const libraries[], size_t count, struct error *error) {
    const char *missing = imports_bind("ggml_", libraries, count);
    if (imports_bind("ggml_version", libraries, count)) {
        return error_set(error,
                         "its ggml is linked in statically, or is older than llama.cpp " RELEASE_OLDEST);
    }
    if (is_older(ggml_version(), OLDEST_GGML) && strcmp(ggml_version(), SCORIA_GGML_VERSION) != 0) {
        return error_set(error, "its ggml %s is older than llama.cpp " RELEASE_OLDEST "'s " OLDEST_GGML,
                         ggml_version());
    }
    const char *changed = missing ? NULL : structs_find_change();
    return missing ? error_set(error, "its ggml %s lacks the function %s", ggml_version(), missing)
                   : !changed || error_set(error, "its ggml %s has changed %s", ggml_version(), changed);
}

static bool is_pinned;

static void compare_with_pinned(void) {
    static const char *const pinned[][2] = {{"0.29.0", "eaced9a"}, {"0.23.0", "80fb11a"}};
    for (size_t i = 0; i < COUNT_OF(pinned); i++) {
        is_pinned |= strcmp(ggml_version(), pinned[i][0]) == 0 && strcmp(ggml_commit(), pinned[i][1]) == 0;
    }
}

bool release_is_pinned(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compare_with_pinned);
    return is_pinned;
}

// A file that cannot be read gets a hash that no other process will have.
static uint64_t hash_library(uint64_t hash, const void *address) {
    char path[OS_PATH_BYTES], block[16 * KIB];
    FILE *file = library_path(address, path) ? os_open(path, "rb") : NULL;
    if (!file) {
        return hash_mix(hash, (uint64_t)(1e9 * os_seconds()));
    }
    for (size_t bytes = sizeof block; bytes == sizeof block;) {
        bytes = fread(block, 1, sizeof block, file);
        hash = XXH3_64bits_withSeed(block, bytes, hash);
    }
    (void)fclose(file);
    return hash;
}

// Each of these texts is a constant of the library that returns it. The CPU backend may be loaded after
// Scoria, so the hash is kept only once it is there.
uint64_t release_identity(void) {
    static _Atomic uint64_t kept;
    if (kept || release_is_pinned()) {
        return kept;
    }
    const uint64_t hash = hash_library(hash_library(0, ggml_op_name(0)), ggml_version());
    ggml_backend_reg_t cpu = ggml_backend_reg_by_name("CPU");
    if (cpu) {
        kept = hash_library(hash, ggml_backend_reg_name(cpu)) | 1;
    }
    return cpu ? kept : hash | 1;
}

os_function *release_function(const char *name) {
    return library_function(library_at(ggml_op_name(0)), name);
}

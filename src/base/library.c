#define _GNU_SOURCE // for dladdr
#include "base/library.h"

#ifdef _WIN32
#include <windows.h>

static HMODULE module_at(const void *address, DWORD flags) {
    HMODULE module = NULL;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flags, address, &module);
    return address ? module : NULL;
}

struct library *library_open(const char *path, struct error *error) {
    wchar_t wide[OS_PATH_BYTES];
    for (wchar_t *slash = os_widen(path, wide); (slash = wcschr(slash, L'/'));) {
        *slash = L'\\';
    }
    // The default search would try the current folder too.
    const DWORD beside = wcschr(wide, L'\\') ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0;
    HMODULE module = LoadLibraryExW(wide, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | beside);
    if (!module) {
        error_set(error, "%s did not load, with error %lu", path, GetLastError());
    }
    return (struct library *)module;
}

struct library *library_at(const void *address) {
    return (struct library *)module_at(address, GET_MODULE_HANDLE_EX_FLAG_PIN);
}

struct library *library_loaded(const char *name) {
    return (struct library *)GetModuleHandleA(name);
}

struct library *library_of_program(void) {
    return (struct library *)GetModuleHandleW(NULL);
}

os_function *library_function(struct library *library, const char *name) {
    return library ? (os_function *)GetProcAddress((HMODULE)library, name) : NULL;
}

const void *library_base(const void *address) {
    return module_at(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
}

bool library_path(const void *address, char path[OS_PATH_BYTES]) {
    wchar_t wide[OS_PATH_BYTES];
    HMODULE module = module_at(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
    return module && GetModuleFileNameW(module, wide, OS_PATH_BYTES) && os_narrow_path(wide, path);
}
#else
#include <dlfcn.h>

#include "base/text.h"

struct library *library_open(const char *path, struct error *error) {
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        error_set(error, "%s", dlerror());
    }
    return handle;
}

struct library *library_at(const void *address) {
    Dl_info found;
    if (!dladdr(address, &found)) {
        return NULL;
    }
    struct library *library = library_loaded(found.dli_fname);
    return library ? library : library_of_program();
}

struct library *library_loaded(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_NOLOAD);
}

struct library *library_of_program(void) {
    return dlopen(NULL, RTLD_NOW);
}

os_function *library_function(struct library *library, const char *name) {
    void *symbol = library ? dlsym(library, name) : NULL;
    os_function *function = NULL;
    memcpy((void *)&function, (const void *)&symbol, sizeof function);
    return function;
}

const void *library_base(const void *address) {
    Dl_info found;
    return dladdr(address, &found) ? found.dli_fbase : NULL;
}

bool library_path(const void *address, char path[OS_PATH_BYTES]) {
    Dl_info found;
    return dladdr(address, &found) && text_format(path, OS_PATH_BYTES, "%s", found.dli_fname);
}
#endif

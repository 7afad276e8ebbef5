#include "base/os.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef _WIN32
#include <direct.h>
#include <share.h>
#include <windows.h>

#define HOME_VARIABLE "LOCALAPPDATA"
#define CACHE_IN_HOME ""

os_function *os_vulkan_entry_point(struct error *error) {
    // The default search would try the current folder too.
    HMODULE loader = LoadLibraryExA("vulkan-1.dll", NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    os_function *function = loader ? (os_function *)GetProcAddress(loader, "vkGetInstanceProcAddr") : NULL;
    if (!function) {
        error_set(error, "the Vulkan loader, vulkan-1.dll, is missing (error %lu); install your GPU's driver",
                  GetLastError());
    }
    return function;
}

unsigned os_processor_count(void) {
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwNumberOfProcessors;
}

char **os_environment(void) {
    return _environ;
}

wchar_t *os_widen(const char *text, wchar_t wide[OS_PATH_BYTES]) {
    if (!MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, OS_PATH_BYTES)) {
        *wide = 0;
    }
    return wide;
}

#define WIDE(text) os_widen(text, (wchar_t[OS_PATH_BYTES]){0})

bool os_path_variable(const char *name, char path[OS_PATH_BYTES]) {
    const wchar_t *value = _wgetenv(WIDE(name));
    return value && *value && WideCharToMultiByte(CP_UTF8, 0, value, -1, path, OS_PATH_BYTES, NULL, NULL);
}

FILE *os_open(const char *path, const char *mode) {
    return _wfopen(WIDE(path), WIDE(mode));
}

FILE *os_open_locked(const char *path) {
    return _wfsopen(WIDE(path), L"abN", _SH_DENYRW);
}

void os_remove(const char *path) {
    _wremove(WIDE(path));
}

static void make_folder(const char *path) {
    _wmkdir(WIDE(path));
}
#else
#include <dlfcn.h>
#include <sys/file.h>
#include <sys/stat.h>

#define HOME_VARIABLE "HOME"
#define CACHE_IN_HOME "/.cache"

#ifdef __APPLE__
#define LOADER "libvulkan.1.dylib"
#define LOADER_PACKAGE "with the Vulkan SDK"
#else
#define LOADER "libvulkan.so.1"
#define LOADER_PACKAGE "as package libvulkan1"
#endif

os_function *os_vulkan_entry_point(struct error *error) {
    void *loader = dlopen(LOADER, RTLD_NOW | RTLD_LOCAL);
    void *symbol = loader ? dlsym(loader, "vkGetInstanceProcAddr") : NULL;
    if (!symbol) {
        error_set(error, "the Vulkan loader is missing (%s); install it, for example " LOADER_PACKAGE,
                  dlerror());
        return NULL;
    }
    os_function *function = NULL;
    memcpy((void *)&function, (const void *)&symbol, sizeof function);
    return function;
}

unsigned os_processor_count(void) {
    const long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (unsigned)count : 1;
}

char **os_environment(void) {
    extern char **environ;
    return environ;
}

bool os_path_variable(const char *name, char path[OS_PATH_BYTES]) {
    const char *value = getenv(name);
    return value && *value && snprintf(path, OS_PATH_BYTES, "%s", value) < OS_PATH_BYTES;
}

FILE *os_open(const char *path, const char *mode) {
    return fopen(path, mode);
}

FILE *os_open_locked(const char *path) {
    FILE *file = fopen(path, "ae");
    if (file && flock(fileno(file), LOCK_EX | LOCK_NB) != 0) {
        (void)fclose(file);
        return NULL;
    }
    return file;
}

void os_remove(const char *path) {
    unlink(path);
}

static void make_folder(const char *path) {
    mkdir(path, 0777);
}
#endif

double os_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void os_discard_locked(FILE *file, const char *path) {
    (void)!ftruncate(fileno(file), 0);
    (void)fclose(file);
    os_remove(path);
}

bool os_cache_path(const char *name, char path[OS_PATH_BYTES]) {
    char root[OS_PATH_BYTES];
    const bool is_named = os_path_variable("XDG_CACHE_HOME", root);
    if ((!is_named && !os_path_variable(HOME_VARIABLE, root)) ||
        snprintf(path, OS_PATH_BYTES, "%s%s/scoria/%s", root, is_named ? "" : CACHE_IN_HOME, name) >=
            OS_PATH_BYTES) {
        return false;
    }
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        make_folder(path);
        *slash = '/';
    }
    return true;
}
